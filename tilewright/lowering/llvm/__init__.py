"""From the structured level to LLVM IR, as text. `entry.emit_kernel` is the way in."""
