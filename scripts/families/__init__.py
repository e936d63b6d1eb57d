"""Checkpoints of each family that the fallback builds, for tests and measurements."""
