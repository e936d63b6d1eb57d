# A certified cascade with a student, in shadow: the teacher still answers every text, and the metrics
# show what the cascade would have saved and lost. Remove `shadow` to put it to work.

fallback:
  model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
shadow: true

# `emb-gam learn` sets these, and `emb-gam rollback` returns to the ones before.
dictionary: learned-5f0c2a91.egam
threshold: 0.99
student: { file: learned-b7e41d08.student, threshold: 0.8 }
rule_out: { NEGATIVE: 0.19 }
require_certificate: true

# The promise. `learn` reads and writes it, and the router holds it.
max_disagreement: 0.02
max_miss: { NEGATIVE: 0.03 } # in place of the default bound of that class
