"""A result for people and for other tools: plots, exports, the report, text and formulas."""
