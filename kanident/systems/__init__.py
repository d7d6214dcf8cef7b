"""Transfer functions and differential equations: their responses and linearisations. Free of torch."""
