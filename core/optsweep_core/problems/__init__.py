"""A loss with its gradient, and the oracle through which optimizers see it."""
