"""Tables and plots, made from the records of finished runs alone."""
