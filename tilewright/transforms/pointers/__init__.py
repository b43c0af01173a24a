"""From pointer arithmetic to views: every pointer becomes a scalar base and integer offsets."""
