#!/bin/bash
# Runs on a master that imgforge rendered: follows it until a pod works, then
# prints facts as probe.sh does. It leaves the machine running, and changes nothing.
exec >/dev/ttyS0 2>&1
dmesg --console-off
export KUBECONFIG=/etc/kubernetes/admin.conf KUBECACHEDIR=/run/probe
read -r boot_id </proc/sys/kernel/random/boot_id
fact() { printf '\nFACT %s=%s\n' "$1" "$("${@:2}" 2>&1 | paste -sd ' ')"; }
uptime_seconds() { cut -d . -f 1 /proc/uptime; }
pods() { kubectl get pods --all-namespaces --no-headers; }

# await NAME COMMAND... prints the uptime at which COMMAND first succeeds.
await() {
  local tries=0
  until "${@:2}" &>/dev/null; do
    if ((++tries % 20 == 0)); then
      echo "still waiting for $1"
      top -b -n 1 | head -n 14
      pods
      tail -n 3 /var/log/pods/*/*/*.log | cut -c 1-300
    fi
    sleep 4
  done
  fact "at-$1" uptime_seconds
}

# After a reboot the API still holds the last boot's status, so each wait looks for this boot's ID.
node_ready() {
  [[ $(kubectl get nodes -o 'jsonpath={..nodeInfo.bootID} {..conditions[?(@.type=="Ready")].status}') == "$boot_id True" ]]
}
pod_works() { grep -q "$boot_id" /var/log/pods/default_toolbox_*/*/*.log; }
pods_ready() { kubectl wait pods --all --all-namespaces --for condition=Ready --timeout 20s; }
applied() { journalctl -b -o cat -u imgforge-apply | grep -x 'all API objects exist'; }
pulls() { journalctl -b -o cat -u containerd -u crio | grep -cE 'PullImage|Pulling image'; }

journalctl -b -f -n all -o short-monotonic -u imgforge-images -u imgforge-unpack -u imgforge-apply &
journalctl -b -f -n all -o short-monotonic -u kubelet -u containerd -u crio --grep '^[EF][0-9]{4} |level=(error|fatal)' |
  stdbuf -oL cut -c 1-400 &

fact state systemctl is-system-running --wait
fact at-multi-user uptime_seconds
systemctl --failed --no-legend --plain
await api curl --silent --fail --insecure --max-time 10 https://127.0.0.1:6443/readyz
await ready node_ready
await pod pod_works
await applied applied
await all-pods pods_ready

fact cmdline cat /proc/cmdline
fact failed systemctl --failed --no-legend --plain
fact restarts systemctl show --value -p NRestarts kubelet
fact kubelet realpath "/proc/$(systemctl show --value -p MainPID kubelet)/exe"
fact node kubectl get nodes --no-headers -o wide
fact pods pods
fact toolbox kubectl logs toolbox
fact uid kubectl get pod toolbox -o 'jsonpath={.metadata.uid}'
fact pulls pulls
fact "done" true
