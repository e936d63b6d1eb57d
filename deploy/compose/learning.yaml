# Two routers that start from nothing, share a folder, and elect one of themselves to learn:
#   docker compose --file compose.yaml --file learning.yaml up --build --wait
services:
  router:
    scale: 2
    command:
      - sh
      - -c
      - |
        mkdir -p /cache/site && cp -n /etc/emb-gam/learning.yaml /cache/site/router.yaml
        exec emb-gam serve --config /cache/site/router.yaml
    ports: !override ["127.0.0.1:50051-50052:50051", "127.0.0.1:9089-9090:9090"]
