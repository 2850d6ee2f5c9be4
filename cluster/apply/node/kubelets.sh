# shellcheck shell=bash
# What apply asks a master about the kubelets. See Conn.Stream in cluster/ssh.go.

# unverified prints the name of each Node whose kubelet an API server would refuse, or cannot reach.
request_unverified() {
  local nodes
  # shellcheck source=/dev/null
  source /etc/imgforge/apply.env
  nodes=$(KUBECACHEDIR=/run/imgforge-kubelets kubectl --kubeconfig="${KUBECONFIG%/*}/super-admin.conf" --server="$SERVER" \
    --request-timeout=20s get --raw=/api/v1/nodes) || return
  # The address is chosen as the API server chooses it. No credential is sent, so the kubelet's answer is a refusal.
  # shellcheck disable=SC2016 # the inner shell expands them
  jq --raw-output '.items[] | .metadata.name, (.status
    | ([.addresses // [] | ("InternalIP", "ExternalIP", "Hostname") as $type | .[] | select(.type == $type).address][0] // "")
      as $host
    | "https://\(if $host | contains(":") then "[\($host)]" else $host end):\(.daemonEndpoints.kubeletEndpoint.Port)/healthz")' \
    <<<"$nodes" | xargs --no-run-if-empty --delimiter='\n' --max-args=2 --max-procs=64 bash -c \
    'curl --silent --globoff --noproxy "*" --max-time 5 --cacert /etc/kubernetes/pki/ca.crt --output /dev/null "$1" || echo "$0"'
}
