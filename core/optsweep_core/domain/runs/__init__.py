"""Runs: what is recorded of them, how they end, and how they are selected and scheduled."""
