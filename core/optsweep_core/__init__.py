"""What a sweep is, and how its runs are computed, stored and summarized."""
