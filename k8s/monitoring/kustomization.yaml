apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: prometheus-config
    files:
      - prometheus.yml
      - rules.yml
  - name: grafana-datasources
    files:
      - grafana/datasources.yml
  - name: grafana-providers
    files:
      - grafana/providers.yml
  - name: grafana-dashboards
    files:
      - grafana/dashboards/fleet.json
      - grafana/dashboards/learning.json
      - grafana/dashboards/throughput.json
