"""Transfer functions with dead time."""
