"""Compile a model and run it: python compile_and_run.py [MODEL]"""

import sys
from importlib import resources

import numpy as np

import tosajit

model = tosajit.compile(sys.argv[1] if sys.argv[1:] else resources.files("tosajit") / "digits.tflite")
for tensor in model.inputs:
    print("input ", tensor.name, tensor.dtype, tensor.shape, tensor.quantization)

outputs = model(*(np.zeros(tensor.shape, tensor.dtype) for tensor in model.inputs))
for tensor, values in zip(model.outputs, outputs, strict=True):
    print("output", tensor.name, values)
