# `docker compose up --build`, then open http://localhost:3000. See docs/deployment.md.

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  evenstep:
    <<: *confined
    image: evenstep:cpu
    build:
      context: .
      target: cpu
      args:
        EXTRAS: ${EXTRAS:-}
    environment:
      - EVENSTEP_CONFIG=/etc/evenstep/evenstep.toml
      - EVENSTEP_API_KEYS
      - EVENSTEP_ADMIN_KEYS
      - EVENSTEP_MODEL
      - EVENSTEP_EXTERNAL_URL=${EVENSTEP_EXTERNAL_URL:-http://localhost:${SERVICE_PORT:-8000}}
    ports: ["${BIND_ADDRESS:-127.0.0.1}:${SERVICE_PORT:-8000}:8000"]
    init: true
    read_only: true
    tmpfs: ["/tmp:mode=1777"]
    volumes:
      - ./deploy/evenstep:/etc/evenstep:ro
      - data:/var/lib/evenstep
      - models:/var/cache/huggingface
    stop_grace_period: 30s  # above --drain-timeout-ms
    restart: unless-stopped

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  alertmanager:
    <<: *confined
    image: prom/alertmanager:v0.28.1
    command: [--config.file=/etc/alertmanager/alertmanager.yml, --storage.path=/alertmanager, --cluster.listen-address=]
    ports: ["127.0.0.1:${ALERTMANAGER_PORT:-9093}:9093"]
    volumes:
      - ./deploy/alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager
    restart: unless-stopped

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.1
    environment:
      # Opens on the dashboard, to look at only. There is no account, and so no default password.
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/evenstep.json
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      # No calls home.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/var/lib/grafana/dashboards:ro
    depends_on: [prometheus]
    restart: unless-stopped

  # `docker compose run --rm loadtest`, with any more of the harness's flags after it.
  loadtest:
    profiles: [loadtest]
    image: evenstep:loadtest
    build:
      context: .
      target: loadtest
    entrypoint: [entrypoint, python, -m, loadtest, --url, "http://evenstep:8000", --output, /report]
    environment:
      - EVENSTEP_API_KEY
    user: "0:0"  # Docker makes a missing folder as root
    volumes: ["./loadtest-report:/report"]
    depends_on:
      evenstep: {condition: service_healthy}

volumes:
  alertmanager:
  data:
  models:
  prometheus:
