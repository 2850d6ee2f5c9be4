#!/bin/bash
# Runs in a guest once it has booted: prints facts as NAME=VALUE, then powers off.
exec >/dev/ttyS0 2>&1
dmesg --console-off
fact() { printf '\nFACT %s=%s\n' "$1" "$("${@:2}" 2>&1 | paste -sd ' ')"; }

fact state systemctl is-system-running --wait
fact failed systemctl --failed --no-legend --plain
fact usr touch /usr/probe
fact cmdline cat /proc/cmdline
fact firmware sh -c 'test -d /sys/firmware/efi && echo UEFI || echo BIOS'
fact ignition jq .userConfigProvided /etc/.ignition-result.json
fact written cat /var/opt/written
fact links realpath /opt /usr/local /home /root /usr/sbin
fact core id -nG core
fact services systemctl is-active NetworkManager systemd-resolved chronyd sshd containerd
fact address ip -brief -4 address
fact boot ls /boot/ignition.firstboot /boot/ignition/config.ign
fact stateroot ls /sysroot/ostree/deploy
fact var findmnt -no SOURCE,FSTYPE /var
# A test's own facts and work.
# shellcheck source=/dev/null
[[ ! -e /etc/probe.more ]] || . /etc/probe.more
fact "done" true
systemctl poweroff
