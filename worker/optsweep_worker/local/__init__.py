"""Slots beside the server, for when there is no broker."""
