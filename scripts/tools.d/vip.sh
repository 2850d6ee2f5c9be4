# shellcheck shell=bash
# A master runs ping and nft before it starts keepalived. Other software sets its rules with iptables.
# keepalived itself is in host.sh.
debian iputils-ping nftables iptables
