"""Each benchmark sets optsweep beside a peer, in one run on the same cores."""
