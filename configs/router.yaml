# One process: a dictionary that you have fitted, and its teacher.
#
#   emb-gam check --config configs/router.yaml
#   emb-gam serve --config configs/router.yaml
#
# The router follows changes to this file and to the dictionary. docs/configuration.md lists every key.

listen:
  grpc: 127.0.0.1:50051
  http: 127.0.0.1:9090 # /metrics, health and the JSON routes

# From `emb-gam fit`. Paths start at this file's folder.
dictionary: sst2.egam

# The dictionary answers when its confidence is above this: 0 sends nothing to the teacher, and 1
# everything. `emb-gam tune --config` sets it from a sample of your traffic.
threshold: 0.9

# The teacher, which answers what the dictionary is unsure of.
fallback:
  model: distilbert/distilbert-base-uncased-finetuned-sst-2-english # or a folder
