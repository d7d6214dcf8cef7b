"""PI and PID settings for one path of a model. `tune.tune` is the way in."""
