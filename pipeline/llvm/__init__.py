"""From LLVM IR to object code, with llvmlite."""
