# One machine on DHCP; `imgforge init` writes a cluster that can grow. Once it is up:
#   imgforge kubeconfig --server ITS-ADDRESS --output lab.kubeconfig
version: 1
name: lab
kubernetes:
  version: 1.36.6
  cni: bridge # to add workers later, choose flannel before the first boot
  schedulableMasters: true
sshKeys:
  # - ssh-ed25519 AAAA... you@example.com
nodes:
  - {name: lab, role: master}
