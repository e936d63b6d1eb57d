"""Measures `emb-gam serve --llm`."""
