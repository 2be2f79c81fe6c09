"""A slot: one process that claims, executes and stores one run at a time."""
