"""What the figures share. matplotlib is imported lazily, so a table never pays for it."""
