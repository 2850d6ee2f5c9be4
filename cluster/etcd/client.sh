# shellcheck shell=bash
# Functions with which a master asks etcd. They are sent along with imgforge's requests and transactions.

# etcd_call URL [BODY] uses HTTP/1.1, because the peer port offers HTTP/2 but does not speak it.
etcd_call() {
  local pki=/etc/kubernetes/pki/etcd
  curl --silent --fail-with-body --http1.1 --globoff --noproxy '*' --connect-timeout 3 --max-time "${etcd_timeout:-15}" \
    --cacert "$pki/ca.crt" \
    --cert "$pki/healthcheck-client.crt" --key "$pki/healthcheck-client.key" ${2:+--data "$2"} "$1"
}

own_etcd=https://127.0.0.1:2379

# etcd_is_healthy URL succeeds if that member can read through a leader, even with its database full.
etcd_is_healthy() { etcd_call "$1/health?exclude=NOSPACE" >/dev/null; }

# check_quorum fails if etcd needs this member, because another is down. It counts
# etcd's own voting members, which need not be the masters of cluster.yaml.
check_quorum() {
  local list name url others=0 down=()
  etcd_is_healthy "$own_etcd" || return 0 # this member is down already, so a restart costs nothing
  if ! list=$(etcd_call "$own_etcd/v3/cluster/member/list" '{"linearizable":true}' |
    jq -r '.header.member_id as $own | .members[] | select(.ID != $own and (.isLearner | not))
      | "\(.name // .ID) \(.clientURLs[0])"'); then
    echo "failed: etcd does not list its members"
    return 1
  fi
  while read -r name url; do
    [[ $name ]] || continue
    others=$((others + 1))
    etcd_is_healthy "$url" || down+=("$name")
  done <<<"$list"
  if ((${#down[@]} > 0 && others - ${#down[@]} <= (others + 1) / 2)); then
    echo "failed: of etcd's $((others + 1)) members, ${down[*]} is not healthy, so restarting this one would break the quorum"
    return 1
  fi
}

# etcd_wait prints what this master waits for, and fails if it has its etcd data.
etcd_wait() { cat /run/imgforge-etcd/status 2>/dev/null; }

# remove_pods FILTER ends and removes the pods that crictl's filter matches.
remove_pods() { crictl --timeout=5m pods --quiet "$1" | xargs --no-run-if-empty crictl --timeout=5m rmp --force >/dev/null; }
