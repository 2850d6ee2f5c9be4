apiVersion: v1
kind: Secret
type: bootstrap.kubernetes.io/token
metadata:
  name: bootstrap-token-{{.ID}}
  namespace: kube-system
stringData:
  description: Lets machines of the role {{.Role}} join.
  token-id: {{quote .ID}}
  token-secret: {{quote .Secret}}
  expiration: {{quote (.Expires.Format "2006-01-02T15:04:05Z07:00")}}
  usage-bootstrap-authentication: "true"
  usage-bootstrap-signing: "true"
  auth-extra-groups: system:bootstrappers:kubeadm:default-node-token
