"""One module for each summary. `registry` lists them."""
