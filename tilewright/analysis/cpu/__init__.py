"""Facts about the `cpu` level."""
