"""`auto` with effort "high": a convolutional student that goes on where the ordinary one ends."""
