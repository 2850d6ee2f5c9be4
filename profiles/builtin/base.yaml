# What every Kubernetes node has. The cluster's runtime adds crio.bu or
# containerd.bu, and the layer of the same name.
version: 1
abstract: true
layers: [kubernetes, node-tools]
butane: [base.bu]
kernelModules: [overlay, br_netfilter]
sysctls:
  net.bridge.bridge-nf-call-iptables: 1
  net.bridge.bridge-nf-call-ip6tables: 1
  net.ipv4.ip_forward: 1
  # Every pod's kubelet watch and log reader takes an instance; the default is 128.
  fs.inotify.max_user_instances: 8192
  fs.inotify.max_user_watches: 524288
  # The kubelet sets these itself, unless protectKernelDefaults has it insist on finding them.
  vm.overcommit_memory: 1
  vm.panic_on_oom: 0
  kernel.panic: 10
  kernel.panic_on_oops: 1
  kernel.keys.root_maxkeys: 1000000
  kernel.keys.root_maxbytes: 25000000
