"""Joins the API and the workers into running programs. It imports neither client nor command."""
