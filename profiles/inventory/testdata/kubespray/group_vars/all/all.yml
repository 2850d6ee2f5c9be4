apiserver_loadbalancer_domain_name: api.example.com
loadbalancer_apiserver: {address: 192.0.2.10, port: 8443}
upstream_dns_servers: [192.0.2.1]
http_proxy: http://ops:hunter2@proxy.example.com:3128
https_proxy: "{{ http_proxy }}"
no_proxy: .example.com,192.0.2.5
kube_proxy_mode: nftables
ntp_enabled: true
ntp_servers: [ntp.example.com iburst]
registry_password: hunter2
