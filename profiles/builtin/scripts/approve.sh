#!/usr/bin/bash
# approve.sh RULES KUBELETS approves those requests for a kubelet's serving certificate that the jq program RULES allows.
# It runs on every master. It denies nothing, because another master may have a newer list of KUBELETS.
#
# apply.env sets KUBECONFIG and SERVER.
set -uo pipefail
rules=$1 kubelets=$2 requests=/apis/certificates.k8s.io/v1/certificatesigningrequests

kube() { kubectl --server="$SERVER" "$@"; }

# A watch lists every request first, so ending it now and then looks at the refused ones again.
verdicts() {
  kube get --request-timeout=11m \
    --raw="$requests?watch=true&timeoutSeconds=600&fieldSelector=spec.signerName=kubernetes.io/kubelet-serving" |
    jq --unbuffered --raw-output --slurpfile kubelets "$kubelets" --from-file "$rules"
}

# approve NAME REQUEST sends back the very object that was judged, so the API refuses it if the request has changed since.
approve() {
  local errors
  if errors=$(kube replace --request-timeout=30s --raw="$requests/$1/approval" --filename=- <<<"$2" 2>&1 >/dev/null); then
    echo "approved $1"
  elif [[ $errors != *'(Conflict)'* && $errors != *'(NotFound)'* ]]; then # else another master was first
    echo "cannot approve $1: $errors" >&2
    exit 1 # systemd starts the watch anew
  fi
}

while :; do
  # curl waits for the API at less cost than kubectl. It sends no credential, and its answer is not used.
  curl --silent --insecure --noproxy '*' --max-time 30 --retry 100 --retry-delay 3 --retry-connrefused \
    --output /dev/null "$SERVER/readyz" || { sleep 3 && continue; }
  while read -r verdict name rest; do
    case $verdict in
    approve) approve "$name" "$rest" ;;
    *) echo "not approving $name: $rest" ;;
    esac
  done < <(verdicts)
  sleep 5
done
