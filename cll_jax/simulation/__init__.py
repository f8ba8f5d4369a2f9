"""Simulated labels of every kind for rows whose classes are known, to try before collecting."""
