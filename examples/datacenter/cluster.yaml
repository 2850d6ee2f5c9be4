# Three masters and twenty workers. Each machine has two ports in an LACP bond,
# with the cluster on VLAN 10. The storage workers are on VLAN 20 too.
version: 1
name: datacenter
kubernetes:
  version: 1.36.6
  endpoint: 192.0.2.10 # a free address, which the masters hold between them
  vip: true
  cni: flannel
  schedulableMasters: false
  apiServer:
    certSANs: [api.example.com]
sshKeys:
  # - ssh-ed25519 AAAA... you@example.com
timeServers: [ntp.example.com]
network:
  gateway: 192.0.2.1
  dns: [192.0.2.2, 192.0.2.3]
  search: [example.com]
  mtu: 9000
  vlan: 10
  bond:
    mode: 802.3ad
    members: [eno1, eno2]
    options: {lacp_rate: fast, xmit_hash_policy: layer3+4}
# An ISO or a network boot installs to this disk, and erases it.
disks:
  install: {path: /dev/nvme0n1}
labels:
  topology.kubernetes.io/zone: "${{ vars.rack }}"

# `mac` is that of the port that boots from the network.
nodes:
  - {name: m1, role: master, mac: "52:54:00:00:00:01", address: 192.0.2.11/24, vars: {rack: a}}
  - {name: m2, role: master, mac: "52:54:00:00:00:02", address: 192.0.2.12/24, vars: {rack: b}}
  - {name: m3, role: master, mac: "52:54:00:00:00:03", address: 192.0.2.13/24, vars: {rack: c}}

  - {name: w01, role: worker, mac: "52:54:00:00:01:01", address: 192.0.2.101/24, vars: {rack: a}}
  - {name: w02, role: worker, mac: "52:54:00:00:01:02", address: 192.0.2.102/24, vars: {rack: b}}
  - {name: w03, role: worker, mac: "52:54:00:00:01:03", address: 192.0.2.103/24, vars: {rack: c}}
  - {name: w04, role: worker, mac: "52:54:00:00:01:04", address: 192.0.2.104/24, vars: {rack: a}}
  - {name: w05, role: worker, mac: "52:54:00:00:01:05", address: 192.0.2.105/24, vars: {rack: b}}
  - {name: w06, role: worker, mac: "52:54:00:00:01:06", address: 192.0.2.106/24, vars: {rack: c}}
  - {name: w07, role: worker, mac: "52:54:00:00:01:07", address: 192.0.2.107/24, vars: {rack: a}}
  - {name: w08, role: worker, mac: "52:54:00:00:01:08", address: 192.0.2.108/24, vars: {rack: b}}
  - {name: w09, role: worker, mac: "52:54:00:00:01:09", address: 192.0.2.109/24, vars: {rack: c}}
  - {name: w10, role: worker, mac: "52:54:00:00:01:10", address: 192.0.2.110/24, vars: {rack: a}}
  - {name: w11, role: worker, mac: "52:54:00:00:01:11", address: 192.0.2.111/24, vars: {rack: b}}
  - {name: w12, role: worker, mac: "52:54:00:00:01:12", address: 192.0.2.112/24, vars: {rack: c}}
  - {name: w13, role: worker, mac: "52:54:00:00:01:13", address: 192.0.2.113/24, vars: {rack: a}}
  - {name: w14, role: worker, mac: "52:54:00:00:01:14", address: 192.0.2.114/24, vars: {rack: b}}
  - {name: w15, role: worker, mac: "52:54:00:00:01:15", address: 192.0.2.115/24, vars: {rack: c}}
  - {name: w16, role: worker, mac: "52:54:00:00:01:16", address: 192.0.2.116/24, vars: {rack: a}}

  - name: s1
    role: storage
    mac: "52:54:00:00:02:01"
    address: 192.0.2.201/24
    vars: {rack: a}
    network:
      interfaces: [{name: storage, address: 198.51.100.201/24}]
  - name: s2
    role: storage
    mac: "52:54:00:00:02:02"
    address: 192.0.2.202/24
    vars: {rack: b}
    network:
      interfaces: [{name: storage, address: 198.51.100.202/24}]
  - name: s3
    role: storage
    mac: "52:54:00:00:02:03"
    address: 192.0.2.203/24
    vars: {rack: c}
    network:
      interfaces: [{name: storage, address: 198.51.100.203/24}]
  - name: s4
    role: storage
    mac: "52:54:00:00:02:04"
    address: 192.0.2.204/24
    vars: {rack: a}
    network:
      interfaces: [{name: storage, address: 198.51.100.204/24}]
