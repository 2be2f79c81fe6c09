"""The `optsweep` command, and the wiring of the server and its workers into programs."""
