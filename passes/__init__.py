"""IR to IR: naming, lowering to TOSA, fusion, memory planning and kernel generation."""
