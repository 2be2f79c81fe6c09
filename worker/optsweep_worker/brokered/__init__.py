"""Slots under Celery, woken through Redis."""
