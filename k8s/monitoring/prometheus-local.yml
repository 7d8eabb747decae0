# For `repertory train --metrics 127.0.0.1:9100`. Add a target for each further run.
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: repertory
    # The run has set `instance` to the process that each series comes from.
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9100"]
