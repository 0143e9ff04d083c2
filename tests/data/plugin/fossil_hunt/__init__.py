"""A package of its own that adds a game, a track and a network by entry points."""
