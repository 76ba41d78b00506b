"""Rewrite TOSA ops. This halves the result of each ReLU, which leaves the demo model less sure of itself."""

from importlib import resources

import numpy as np

import tosajit
from tosajit import tosa


@tosa.rewrite("clamp")
def halve_activations(op: tosa.Op) -> tosa.Tensor | None:
    if "ReLu" not in op.layer:
        return None
    zero = op.attributes["min_val"]
    steps = tosa.cast(op.outputs[0], "i32") - zero
    return tosa.cast((steps >> 1) + zero, "i8")


digits = resources.files("tosajit") / "digits.tflite"
one = np.full((1, 8, 8, 1), -128, np.int8)
one[0, :, 3:5] = 127
print("before:", tosajit.compile(digits)(one)[0])
print("after: ", tosajit.compile(digits, passes=["tfl-to-tosa", halve_activations])(one)[0])
