"""Arrays, and the factorizations that data sets and optimizers share."""
