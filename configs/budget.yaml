# A router that moves its own threshold, and keeps texts to learn from.

dictionary: sst2.egam
fallback:
  model: distilbert/distilbert-base-uncased-finetuned-sst-2-english

# At most 2% of all texts may get another label than the teacher's.
max_disagreement: 0.02
threshold: 0.9 # where it starts
threshold_bounds: { min: 0.6, max: 0.999 }

# The teacher also checks some of the dictionary's answers, in the background.
audit:
  share: 0.05
  max_per_second: 10
  window_texts: 20000 # how much recent traffic the threshold goes by

# Without this section, no text is stored.
capture:
  directory: captured # for `emb-gam learn --from-capture`
  max_bytes: 67108864 # for each file
  sample_share: 0.1
