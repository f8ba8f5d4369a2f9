"""Errors, warnings, limits, files and checks, which every other package uses."""
