"""Tournaments, ratings and records of episodes."""
