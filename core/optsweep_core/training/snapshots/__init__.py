"""Saves a run that is under way, so that any worker can go on with it exactly."""
