"""What the figures share. Only `output` imports matplotlib, so a table never pays for it."""
