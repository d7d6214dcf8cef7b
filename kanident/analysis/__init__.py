"""What users compute with a model: simulation, validation and tuning. Numbers only."""
