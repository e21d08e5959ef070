# `docker compose up --wait` serves a simulated shop on http://127.0.0.1:8000.
# docs/deploying.md says how to serve your own orders.
name: failsoft

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  redis:
    <<: *confined
    image: redis:7.4-alpine
    user: redis
    read_only: true
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      retries: 30
    restart: unless-stopped

  prepare:
    <<: *confined
    build: .
    command:
      - sh
      - -euc
      - |
        if [ ! -e "$$FAILSOFT_DIR/workspace.json" ]; then
          echo "The workspace is empty, so it gets a simulated shop."
          python -c "
        from pandas import Timestamp
        from failsoft_offline.shop.simulation import simulate
        simulate(end=Timestamp.now('UTC').floor('D')).to_parquet('simulated.parquet')"
          failsoft ingest simulated.parquet
        fi
        [ -e "$$FAILSOFT_DIR/model/pipeline.joblib" ] || failsoft train
        failsoft materialize
    environment:
      FAILSOFT_REDIS_URL: redis://redis:6379
    volumes: ["workspace:/workspace"]
    depends_on:
      redis: {condition: service_healthy}

  failsoft:
    <<: *confined
    build: .
    # The port is published on loopback alone. Set FAILSOFT_API_KEY before you widen that.
    command: [failsoft, serve, --no-auth]
    ports: ["127.0.0.1:${FAILSOFT_HTTP_PORT:-8000}:8000"]
    environment:
      FAILSOFT_REDIS_URL: redis://redis:6379
      FAILSOFT_ALLOWED_HOSTS: '["failsoft"]'
      # These come from your shell, if it has them.
      FAILSOFT_API_KEY:
      FAILSOFT_AS_OF:
      FAILSOFT_CHAOS:
      FAILSOFT_ADMIN_TOKEN:
      FAILSOFT_WORKERS:
    read_only: true
    tmpfs: [/tmp]
    volumes: ["workspace:/workspace:ro", "state:/state"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8000/readyz")
      interval: 5s
      timeout: 5s
      start_period: 60s
    depends_on:
      prepare: {condition: service_completed_successfully}
    stop_grace_period: 30s # Draining can take longer than Docker's own 10 s.
    restart: unless-stopped

  # `docker compose --profile monitoring up --wait` adds these two. See docs/monitoring.md.
  prometheus:
    <<: *confined
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    # Prometheus takes a key from a file, and not from a variable.
    entrypoint:
      - sh
      - -euc
      - |
        echo "$$FAILSOFT_API_KEY" > /tmp/api-key
        exec prometheus --config.file=/etc/failsoft/prometheus.yml --storage.tsdb.path=/prometheus
    environment:
      FAILSOFT_API_KEY: ${FAILSOFT_API_KEY:-none}
    ports: ["127.0.0.1:9090:9090"]
    read_only: true
    tmpfs: [/tmp]
    volumes: ["./monitoring/prometheus:/etc/failsoft:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    <<: *confined
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    environment:
      # Anyone on this machine may look, and there is no account to change anything with.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/failsoft.json
    ports: ["127.0.0.1:3000:3000"]
    volumes: ["./monitoring/grafana:/etc/grafana/provisioning:ro"]
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  prometheus:
  redis:
  state:
  workspace:
