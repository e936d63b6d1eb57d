apiVersion: 1
providers:
  - name: emb-gam
    type: file
    options: { path: /etc/grafana/dashboards }
