"""The experiments behind docs/performance.md."""
