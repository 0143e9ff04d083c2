"""`check_game`, which names the mistakes in a user's game that would otherwise spoil results in silence."""
