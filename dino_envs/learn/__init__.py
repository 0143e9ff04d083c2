"""Configs, networks, trainers and the run folder."""
