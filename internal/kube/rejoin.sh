#!/usr/bin/bash
# Makes room in etcd's cluster for a master that has lost its data. It runs before
# each start of the kubelet, and so of etcd, and may be stopped at any point.
#
# etcd must not start sooner: it would take the place of its former self, and vote
# without the log that it had promised to keep.
#
# rejoin.env sets NAME, PEER_URL, LOG, PKI, MEMBERS (the peer URLs of all masters)
# and ENDPOINTS (the client URLs of the others).
set -uo pipefail
# shellcheck source=/dev/null
source /etc/imgforge/rejoin.env || exit

# call URL [BODY] prints etcd's answer, without the white space that it varies.
call() {
  local answer
  answer=$(curl --silent --fail --noproxy '*' --connect-timeout 3 --max-time 15 --cacert "$PKI/ca.crt" \
    --cert "$PKI/healthcheck-client.crt" --key "$PKI/healthcheck-client.key" ${2:+--data "$2"} "$1") || return
  echo "${answer//[[:space:]]/}"
}

# find_healthy counts the other masters that can read through a leader, and picks one.
find_healthy() {
  local endpoint
  healthy=0
  for endpoint in $ENDPOINTS; do
    if [[ $(call "$endpoint/health") == *'"health":"true"'* ]]; then
      healthy=$((healthy + 1)) server=$endpoint
    fi
  done
  ((healthy > 0))
}

# read_members finds this master's member, and counts the others.
read_members() {
  local list member id url pattern='\{"ID":"([0-9]+)"[^{}]*"peerURLs":\["([^"]+)"[^{}]*\}'
  list=$(call "$server/v3/cluster/member/list" '{"linearizable":true}') || return
  own_id='' own_is_fresh='' others=0 stranger=''
  while [[ $list =~ $pattern ]]; do
    member=${BASH_REMATCH[0]} id=${BASH_REMATCH[1]} url=${BASH_REMATCH[2]}
    list=${list#*"$member"}
    if [[ $url == "$PEER_URL" || $member == *"\"name\":\"$NAME\""* ]]; then
      own_id=$id
      # A member has no name until it has started.
      [[ $member == *'"name":"'[^\"]* ]] || own_is_fresh=yes
    else
      others=$((others + 1))
      [[ " $MEMBERS " == *" $url "* ]] || stranger=$url
    fi
  done
  ((others > 0))
}

# step makes at most one change, and succeeds once none is left to make.
step() {
  if ! find_healthy || ! read_members; then
    echo "waiting for an etcd cluster with a quorum at $ENDPOINTS"
  elif [[ $own_is_fresh ]]; then
    return 0
  elif [[ $stranger ]]; then
    echo "waiting: etcd has the member $stranger, which is not a master of this config"
  elif ((healthy <= (others + 1) / 2)); then
    # A new member counts towards the size of the quorum before it can vote.
    echo "waiting: $healthy of the $others other members are healthy, too few for a quorum without this one"
  elif [[ $own_id ]]; then
    echo "removing this master's former member"
    call "$server/v3/cluster/member/remove" "{\"ID\":\"$own_id\"}" >/dev/null || echo "etcd refuses for now"
  else
    echo "adding this master as a member"
    call "$server/v3/cluster/member/add" "{\"peerURLs\":[\"$PEER_URL\"]}" >/dev/null || echo "etcd refuses for now"
  fi
  return 1
}

# etcd makes its log in one step, and ignores its flags for joining from then on.
until compgen -G "$LOG/*.wal" >/dev/null || step; do
  sleep 2
done
echo "etcd may start"
