"""Tracks, results on them, their verification, and the pages that rank them."""
