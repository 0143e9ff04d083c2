"""The trainers. Each reads top to bottom, and owns its section of a config."""
