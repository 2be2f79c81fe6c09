"""Sources that show the runs of other sources in another way. Any summary can read them."""
