"""The games in the terms of other libraries: OpenSpiel, JAX, and text for language models."""
