"""Synthetic and uploaded data, and the readers of data files."""
