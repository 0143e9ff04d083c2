"""The built-in networks: pure torch modules from observations, and features, to logits and values."""
