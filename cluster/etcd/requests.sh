# shellcheck shell=bash disable=SC2154 # client.sh comes first
# What imgforge asks a master about etcd. See Conn.Request in cluster/ssh.go.

# members prints this master's state, and with a quorum etcd's members.
request_members() {
  local answer
  if answer=$(etcd_call "$own_etcd/v3/cluster/member/list" '{"linearizable":true}'); then
    echo "in-quorum $answer"
  elif [[ -e /run/imgforge-etcd/www/empty ]] && answer=$(etcd_wait); then
    echo "empty $answer"
  else
    echo "no-quorum $(etcd_wait || echo 'its etcd does not answer, or has no leader')"
  fi
}

request_healthy() { etcd_is_healthy "$1"; }

# holds ADDRESS prints a line if this machine has that address.
request_holds() { ip -oneline address show to "$1"; }

request_remove_member() { etcd_call "$own_etcd/v3/cluster/member/remove" "{\"ID\":\"$1\"}" >&2; }

# forget NAME... has an empty master stop waiting for those masters, until it next boots.
request_forget() { printf '%s\n' "$@" >/run/imgforge-etcd/forgotten; }
