# For the Compose stack. Elsewhere, only rules.yml is needed.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [rules.yml]

# Compose's DNS gives an address for each container of a service.
scrape_configs:
  - job_name: emb-gam-router
    dns_sd_configs:
      - { names: [router], type: A, port: 9090, refresh_interval: 10s }
  - job_name: emb-gam-fallback
    dns_sd_configs:
      - { names: [fallback], type: A, port: 9090, refresh_interval: 10s }
