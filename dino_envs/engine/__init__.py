"""The contract that a game fulfils, and the compiled rules that follow from it."""
