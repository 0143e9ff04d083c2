"""The forms in which `export_games` gives episodes: arrays, chat transcripts and Minari data sets."""
