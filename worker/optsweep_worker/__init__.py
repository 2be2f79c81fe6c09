"""Claiming, executing and recovering runs, locally or under Celery."""
