# A certified cascade with a student, in shadow: the model still answers every text, and the metrics
# show what the cascade would have saved and lost. Remove `shadow` to put it to work.

fallback:
  model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
shadow: true

# `emb-gam learn` sets these, and `emb-gam rollback` returns to the ones before.
dictionary: learned-5f0c2a91.egam
threshold: 0.99
student: { file: learned-b7e41d08.student, threshold: 0.8 }
require_certificate: true
