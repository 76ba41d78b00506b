"""Rewrite TOSA ops. This divides the result of each ReLU by 8, which leaves the demo model less sure of itself."""

from importlib import resources

import numpy as np

import tosajit
from tosajit import tosa


@tosa.rewrite("clamp")
def weaken_activations(op: tosa.Op) -> tosa.Tensor | None:
    if not op.layer.startswith("ReLu"):
        return None
    zero = op.attributes["min_val"]
    steps = tosa.cast(op.outputs[0], "i32") - zero
    return tosa.cast((steps >> 3) + zero, "i8")


digits = resources.files("tosajit") / "digits.tflite"
one = np.full((1, 8, 8, 1), -128, np.int8)
one[0, :, 3:5] = 127
print("before:", tosajit.compile(digits)(one)[0])
print("after: ", tosajit.compile(digits, passes=["tfl-to-tosa", weaken_activations])(one)[0])
