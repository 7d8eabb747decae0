# For a cluster: scrapes the pods of every run in Prometheus's own namespace.
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: repertory
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          own_namespace: true
        selectors:
          - role: pod
            label: app.kubernetes.io/name=repertory
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: metrics
        action: keep
      # A finished learner's pod stays, and its address may go to another pod.
      - source_labels: [__meta_kubernetes_pod_phase]
        regex: Running
        action: keep
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_instance]
        target_label: run
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
        target_label: service
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: instance
