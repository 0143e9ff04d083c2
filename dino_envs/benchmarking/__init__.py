"""The benchmark: suites of tasks, a method's score on one, and the command that trains for it."""
