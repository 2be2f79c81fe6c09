"""How each model gives its loss and gradient."""
