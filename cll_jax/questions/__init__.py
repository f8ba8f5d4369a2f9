"""Choosing what to ask people about their rows."""
