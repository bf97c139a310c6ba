"""The one graph that learns. `tune`, `train_policy` and `optimize_prompt` are presets of it."""
