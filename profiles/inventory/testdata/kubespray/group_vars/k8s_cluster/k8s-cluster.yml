kube_version: v1.33.5
kube_network_plugin: flannel
kube_pods_subnet: 10.233.64.0/18
kube_service_addresses: 10.233.0.0/18
cluster_name: lab.local
dns_domain: "{{ cluster_name }}"
container_manager: containerd
kube_image_repo: "{{ lookup('env', 'REPO') }}"
kube_kubeadm_apiserver_extra_args:
  request-timeout: 90s
  oidc-client-secret: hunter2
  audit-log-mode: "{{ registry_password }}"
