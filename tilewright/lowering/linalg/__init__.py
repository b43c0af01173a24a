"""From `tts` and tensor arithmetic to upstream MLIR's linalg, tensor and memref."""
