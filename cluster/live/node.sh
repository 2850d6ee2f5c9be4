# shellcheck shell=bash
# What `status --live` asks a node. See Conn.Stream in cluster/ssh.go.

# summary prints the kubelet's version, the OS's release and the failed units, as JSON.
request_summary() {
  local failed
  # shellcheck source=/dev/null
  source /usr/lib/os-release &&
    failed=$(systemctl list-units --state=failed --plain --no-legend --full) &&
    jq --null-input --arg kubelet "$(kubelet --version 2>/dev/null)" --arg os "${OSTREE_VERSION:-${VERSION_ID:-}}" \
      --arg failed "$failed" \
      '{kubernetes: ($kubelet | ltrimstr("Kubernetes v")), os: $os, failedUnits: ($failed | split("\n") | map(split(" ")[0]))}'
}
