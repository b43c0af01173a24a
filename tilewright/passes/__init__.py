"""Running passes, and watching them run."""
