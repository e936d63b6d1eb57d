"""emb-gam beside its peers, on the same texts and cores. docs/performance.md has the method."""
