# keepalived, with which the masters hold the cluster's virtual address.
version: 1

packages:
  - keepalived
