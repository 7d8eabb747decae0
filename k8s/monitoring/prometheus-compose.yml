# For compose.yaml, which holds one run.
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: repertory
    # The name of a service resolves to all its replicas.
    dns_sd_configs:
      - names: [actor, replay, learner]
        type: A
        port: 9100
        refresh_interval: 10s
    relabel_configs:
      - target_label: run
        replacement: compose
      - source_labels: [__meta_dns_name]
        target_label: service
