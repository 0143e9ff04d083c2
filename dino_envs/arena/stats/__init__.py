"""The statistics of results: scores, ratings and their intervals."""
