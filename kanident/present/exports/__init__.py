"""The model for other tools. `writers.export_model` makes every format that needs only the result."""
