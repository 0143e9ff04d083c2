"""The games for JAX, in the shape of a Pgx environment. The rules run on the host."""
