"""What the IR is: the dialects, their builders, layer names, the target record and the error types."""
