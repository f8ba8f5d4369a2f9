"""The one training loop, and the sweeps around it."""
