"""Configs, run folders and sweeps."""
