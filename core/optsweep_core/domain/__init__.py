"""The vocabulary: specs, factors, runs and replies. Nothing here computes or stores."""
