"""A table and a figure for each summary of a sweep, and the warnings of a plan."""
