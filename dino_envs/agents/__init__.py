"""Agents by name, the baselines, and the lineup that asks them for moves."""
