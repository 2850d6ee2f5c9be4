# shellcheck shell=bash disable=SC2154,SC2034 # it shares variables with client.sh, which comes first
# What imgforge asks a master about etcd. See Conn.Stream in cluster/ssh.go.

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

# snapshot prints etcd's stream of JSON objects, each with a part of the database.
request_snapshot() {
  local etcd_timeout=3600
  etcd_call "$own_etcd/v3/maintenance/snapshot" '{}' || { echo "its etcd does not answer" >&2 && return 1; }
}

# database prints etcd's database and then its checksum, as in a snapshot. It is for an etcd without a quorum, which may
# serve no client but writes nothing either. If the file does change between the two readings, the checksum is wrong.
request_database() {
  local DATA_DIR=/var/lib/etcd
  # shellcheck source=/dev/null
  [[ ! -e /etc/imgforge/etcd.env ]] || source /etc/imgforge/etcd.env
  cat "$DATA_DIR/member/snap/db" && openssl dgst -sha256 -binary "$DATA_DIR/member/snap/db"
}

# hand_over ID... makes the first of these members that will have it etcd's leader, if this one leads.
request_hand_over() {
  local id
  etcd_call "$own_etcd/v3/maintenance/status" '{}' | jq --exit-status '.leader == .header.member_id' >/dev/null || return 0
  for id; do
    etcd_call "$own_etcd/v3/maintenance/transfer-leadership" "{\"targetID\":\"$id\"}" >&2 && return
  done
  return 1
}
