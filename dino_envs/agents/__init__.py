"""Baselines, tree search, and agents by name. Agents see only what a player sees."""
