# keepalived, with which the masters hold the cluster's virtual address.
version: 1

packages:
  - keepalived

# Fedora's keepalived links to net-snmp, which brings Perl and with it groff-base.
# The latter's scriptlets only choose which soelim formats manual pages, so no
# future change to them should stop a build.
ignoreScriptlets:
  - groff-base
