"""Stage `tosa` to `kernels`: the middle end. `passes/sequence.py` has the order of its passes, one to a file.

The other files serve several of them: `arithmetic`, `costs`, `nests`, `rescaling` and `tuning`.
"""
