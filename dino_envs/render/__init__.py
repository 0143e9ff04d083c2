"""Drawing and the window. Nothing here knows a game."""
