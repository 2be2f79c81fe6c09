"""Users' own code: loading it, telling when it has changed, and driving it."""
