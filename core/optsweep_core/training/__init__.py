"""Models, optimizers and the one training loop. Only this package loads torch."""
