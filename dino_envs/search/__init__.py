"""Both tree searches. They take an evaluator, and import no torch."""
