"""What a spec can say: its factors, their levels, and the grid of runs that they span."""
