# shellcheck shell=bash disable=SC2154,SC2034 # cluster/etcd/client.sh and cluster/apply/node/handover.sh come first
# How a node leaves its cluster. See Conn.Stream in cluster/ssh.go.

request_ping() { :; }

# each_unit VERB runs systemctl on those of the cluster's units that this node has. The VIP moves first.
each_unit() {
  local unit
  for unit in keepalived imgforge-apply imgforge-approve imgforge-etcd-watch kubelet; do
    [[ ! -e /etc/systemd/system/$unit.service ]] || systemctl --quiet "$1" "$unit.service" || return
  done
}

# stop_serving VIP ends all but etcd, whose vote may be needed to remove it. A reboot would undo this.
request_stop_serving() {
  local vip=$1 name
  ! find_successor || stop_serving_api # if that fails, the steps below end it all the same
  each_unit stop || return
  [[ -e /etc/kubernetes/manifests/etcd.yaml ]] || return 0
  # An API server that ends in good order takes itself out of the Service `kubernetes`.
  for name in kube-controller-manager kube-scheduler kube-apiserver; do
    crictl ps --quiet --name="^$name\$" | xargs --no-run-if-empty crictl --timeout=60s stop --timeout=10 >/dev/null || return
  done
}

# stay_out keeps the node from coming back at its next boot, and ends its pods. Its disks stay as they are.
request_stay_out() {
  each_unit disable && sync --file-system /etc || return
  remove_pods --name=. 2>/dev/null || true # a pod whose CNI has gone cannot be removed, and ends at the next reboot
}
