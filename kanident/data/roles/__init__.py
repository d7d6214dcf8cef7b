"""Finds which columns are inputs and which are outputs."""
