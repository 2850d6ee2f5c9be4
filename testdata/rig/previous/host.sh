# shellcheck shell=bash
# The Kubernetes that upgrade tests start from; a set for scripts/install-tools.

conda kubernetes-1.33.4 kubernetes-server=1.33.4 kubernetes-node=1.33.4 kubernetes-client=1.33.4
