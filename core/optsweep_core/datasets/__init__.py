"""Synthetic and uploaded data, and the way from a user's file to a table."""
