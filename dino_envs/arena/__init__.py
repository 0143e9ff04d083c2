"""Matches, ratings, tracks and the leaderboard."""
