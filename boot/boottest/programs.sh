#!/usr/bin/bash
# programs.sh PATH... fails if one of a layer's programs cannot run. Those that
# are known to answer harmlessly are run. Of the others, the interpreter or the
# libraries must be there.
set -uo pipefail

try() {
  local start interpreter libraries
  [[ -x $1 ]] || { echo "is missing, or is not executable"; return 1; }
  case ${1##*/} in
  kubelet | crio | containerd | crictl | crun | runc | conmon | conntrack | ethtool | keepalived) "$1" --version ;;
  kubeadm) "$1" version ;;
  kubectl) "$1" version --client ;;
  socat) "$1" -V ;;
  *)
    IFS= read -r -n 128 -d '' start <"$1"
    if [[ $start == '#!'* ]]; then
      read -r interpreter start <<<"${start#??}"
      [[ $interpreter != */env || $start == -* ]] || interpreter=${start%% *}
      command -v "$interpreter" || { echo "needs $interpreter, which is missing"; return 1; }
    elif [[ $start == $'\x7fELF'* ]]; then
      libraries=$(ldd "$1" 2>&1) # which fails for a static program
      [[ $libraries != *'not found'* ]] || { grep 'not found' <<<"$libraries"; return 1; }
    fi
    ;;
  esac
}

status=0
for program; do
  output=$(try "$program" 2>&1) || { echo "$program: ${output:-failed}"; status=1; }
done
exit $status
