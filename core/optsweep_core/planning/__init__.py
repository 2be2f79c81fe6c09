"""From a spec's document to its runs, with the memory and the workers that they need."""
