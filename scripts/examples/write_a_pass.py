"""Write a pass in Python and run the result. This one removes the demo model's softmax, to show its logits."""

from importlib import resources

import numpy as np
from mlir import ir

import tosajit


def remove_softmax(module: ir.Module) -> None:
    graph = tosajit.Graph(module)
    graph.remove(*graph.find("SOFTMAX"))


module = tosajit.load(resources.files("tosajit") / "digits.tflite")
before = tosajit.compile(module)
tosajit.run_passes(module, ["name-layers", remove_softmax, "tfl-to-tosa", "cse"])
after = tosajit.compile(module)

one = np.full((1, 8, 8, 1), -128, np.int8)
one[0, :, 3:5] = 127
print("probabilities:", before(one)[0])
print("logits:       ", after(one)[0])
