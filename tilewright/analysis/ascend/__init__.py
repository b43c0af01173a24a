"""What an Ascend chip can do with the ops of the structured level."""
