"""From one level of IR to the next."""
