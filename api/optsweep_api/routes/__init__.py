"""Thin routes: each reads its request, calls the core and shapes the reply."""
