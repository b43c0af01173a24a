"""From the structured level to `cpu`: each op on tiles becomes part of a loop over their elements."""
