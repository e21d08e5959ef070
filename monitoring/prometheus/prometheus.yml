# For `docker compose --profile monitoring up`. With your own Prometheus, take alerts.yml alone.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: failsoft
    static_configs:
      - targets: ["failsoft:8000"]
    authorization:
      credentials_file: /tmp/api-key
