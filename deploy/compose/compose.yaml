# Put a dictionary at router/dictionary.egam, then: docker compose up --build --wait
name: emb-gam

x-emb-gam: &emb-gam
  build: { context: ../.., dockerfile: deploy/Dockerfile }
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 60s
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9090/readyz"]
    interval: 5s
    timeout: 3s
    start_period: 10m # the first start downloads the model

services:
  router:
    <<: *emb-gam
    command: [emb-gam, serve, --config, /etc/emb-gam/router.yaml]
    user: ${EMBGAM_UID:-10001}:10001 # your own, if only you can read the files in router/
    environment: [HF_TOKEN, HF_ENDPOINT]
    volumes:
      # The folder, since a mounted file would stay as it was when an editor replaces it.
      - ./router:/etc/emb-gam:ro
      - encoders:/cache # for a student with an encoder
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:9090:9090"]
    depends_on:
      fallback: { condition: service_healthy }

  fallback:
    <<: *emb-gam
    command:
      - bert-fallback
      - serve
      # The commit after @ pins the revision, so that every replica has the certified weights.
      - --model=${EMBGAM_MODEL:-distilbert/distilbert-base-uncased-finetuned-sst-2-english@714eb0fa89d2f80546fda750413ed43d93601a13}
      - --listen=0.0.0.0:50052
      - --http=0.0.0.0:9090
    environment: [HF_TOKEN, HF_ENDPOINT]
    volumes: ["models:/cache"]
    cpus: ${EMBGAM_FALLBACK_CPUS:-2} # it runs a thread for each whole CPU

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes: ["../prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9091:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true" # to view; editing needs the admin's login
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/emb-gam.json
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  encoders:
  models:
  prometheus:
