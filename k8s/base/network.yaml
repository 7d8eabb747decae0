# Written by `make k8s` from repertory/deploy/k8s. Change it there, or in an overlay.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: example-closed
  labels:
    app.kubernetes.io/name: repertory
    app.kubernetes.io/instance: example
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: repertory
      app.kubernetes.io/instance: example
  policyTypes:
  - Ingress
  ingress: []
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: example-replay
  labels:
    app.kubernetes.io/name: repertory
    app.kubernetes.io/instance: example
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: repertory
      app.kubernetes.io/instance: example
      app.kubernetes.io/component: replay
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: repertory
          app.kubernetes.io/instance: example
          app.kubernetes.io/component: actor
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: repertory
          app.kubernetes.io/instance: example
          app.kubernetes.io/component: learner
    ports:
    - port: grpc
