"""Real programs for tests and benchmarks, each started on a free port and stopped again."""
