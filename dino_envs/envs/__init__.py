"""The PettingZoo environment and the batch: thin layers with no rules of their own."""
