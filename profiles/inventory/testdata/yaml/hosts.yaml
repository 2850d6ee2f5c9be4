all:
  hosts:
    m1:
      ansible_host: 192.0.2.11
      mac: 52:54:00:00:00:01
    w1: {ip: 192.0.2.21, node_labels: {rack: a1}}
  vars:
    kube_version: 1.33.5
    kubelet_max_pods: 90
  children:
    kube_control_plane:
      hosts:
        m1:
    big:
      vars: {kubelet_max_pods: 200, ansible_group_priority: 5}
      hosts:
        w[2:3]:
    small:
      vars: {kubelet_max_pods: 20}
      hosts:
        w[3:4]:
    kube_node:
      hosts:
        m1:
        w1:
      children:
        big:
        small:
    calico_rr:
      hosts: {}
