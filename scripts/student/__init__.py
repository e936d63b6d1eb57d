"""The experiments behind docs/student.md."""
