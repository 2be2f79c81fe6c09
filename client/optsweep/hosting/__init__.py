"""Joins the API and the workers into running programs. It needs the `server` extra."""
