"""What every package uses: errors, files, schemas, YAML, the terminal, threads, workers and the registry."""
