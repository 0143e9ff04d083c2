"""Games as data, for imitation and offline learning."""
