apiVersion: v1
kind: Namespace
metadata:
  name: flumen
  labels:
    # The collectors mount folders of their nodes.
    pod-security.kubernetes.io/enforce: privileged
---
# Neither port asks for a login. Add a rule for your Prometheus on port 41414.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: own-pods-only
spec:
  podSelector: {}
  ingress:
    - from: [podSelector: {}]
