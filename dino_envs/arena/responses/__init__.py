"""A best response by search, which knows how its opponent plays (after Timbers and others, 2022)."""
