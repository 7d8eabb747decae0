apiVersion: 1
providers:
  - name: repertory
    folder: Repertory
    type: file
    options:
      path: /var/lib/grafana/dashboards
