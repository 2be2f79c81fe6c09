"""How names and values are spelled for a reader, alike in a terminal, a page and LaTeX."""
