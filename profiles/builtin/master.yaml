# A node that runs etcd and the control plane. `vip: true` adds keepalived.bu.
version: 1
extends: base
butane: [master.bu]
