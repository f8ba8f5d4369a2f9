"""Checking a new machine: agreement with the CPU, speed, and the cost of the papers' tables."""
