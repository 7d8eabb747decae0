# For a Prometheus of the Prometheus Operator's: it scrapes all runs of this namespace.
apiVersion: v1
kind: Service
metadata:
  name: repertory-metrics
  labels:
    app.kubernetes.io/name: repertory-metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: repertory
  ports:
  - name: metrics
    port: 9100
    targetPort: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: repertory
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: repertory-metrics
  endpoints:
  - port: metrics
    interval: 10s
    relabelings:  # The labels that the rules and dashboards expect.
    - replacement: repertory
      targetLabel: job
    - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_instance]
      targetLabel: run
    - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
      targetLabel: service
    - sourceLabels: [__meta_kubernetes_pod_name]
      targetLabel: instance
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: operator-scrapes
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: repertory
  policyTypes:
  - Ingress
  ingress:
  - from:
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          app.kubernetes.io/name: prometheus
    ports:
    - port: metrics
