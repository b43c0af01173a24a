"""From the structured level to `pto`, for an Ascend chip."""
