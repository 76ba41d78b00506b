"""IR in files: MLIR's text and bytecode, and the TOSA flatbuffer."""
