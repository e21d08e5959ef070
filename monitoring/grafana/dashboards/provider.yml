apiVersion: 1
providers:
  - name: failsoft
    type: file
    options: {path: /etc/grafana/provisioning/dashboards}
