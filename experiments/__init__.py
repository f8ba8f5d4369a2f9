"""Commands for a checkout: runs, the papers' reproductions and the benchmark."""
