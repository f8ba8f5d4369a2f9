"""Tables and plots from results. Nothing here knows about training."""
