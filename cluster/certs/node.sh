# shellcheck shell=bash
# What imgforge asks a node about its certificates. See Conn.Stream in cluster/ssh.go.

# report PATH prints the path, and in base64 the first certificate of its input, if there is one.
# Some of the files hold a key as well. Only what openssl has parsed as a certificate is printed, so no key leaves the node.
report() { echo "$1 $(openssl x509 -outform DER 2>/dev/null | base64 --wrap=0)"; }
report_file() { report "$1" < <(cat "$1"); }

# certificates prints a line for each certificate that Kubernetes uses on this node.
request_certificates() {
  local file
  command -v openssl >/dev/null || { echo "it has no openssl" >&2 && return 1; }
  for file in /etc/kubernetes/pki/{,etcd/}*.crt /var/lib/kubelet/pki/kubelet-server-current.pem; do
    [[ ! -e $file ]] || report_file "$file"
  done
  for file in /etc/kubernetes/{admin,super-admin,controller-manager,scheduler}.conf; do
    [[ -e $file ]] || continue
    kubectl --kubeconfig="$file" config view --raw --minify --flatten --output=json |
      jq --raw-output '.users[0].user["client-certificate-data"] | @base64d' | report "$file"
  done
  # Every node needs this one, so it is reported even if it is missing.
  report_file /var/lib/kubelet/pki/kubelet-client-current.pem
}
