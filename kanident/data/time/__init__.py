"""Finds the time of each row."""
