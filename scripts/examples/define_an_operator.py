"""Define an operator in NumPy, then as a lowering that is compiled. Here it is a softmax with a temperature."""

from importlib import resources

import numpy as np

import tosajit
from tosajit import tosa

TEMPERATURE = 4


def in_numpy(x: np.ndarray, node: tosajit.CustomNode) -> np.ndarray:
    given = node.inputs[0].quantization
    wanted = node.outputs[0].quantization
    powers = np.exp((x.astype(np.float32) - given.zero_point) * given.scale / TEMPERATURE)
    steps = np.round(powers / powers.sum() / wanted.scale) + wanted.zero_point
    return steps.clip(-128, 127).astype(np.int8)


@tosa.lowering
def in_tosa(x: tosa.Tensor, node: tosajit.CustomNode) -> tosa.Tensor:
    powers = tosa.exp(tosa.dequantize(x) / TEMPERATURE)
    return tosa.quantize(powers / tosa.reduce("sum", powers, [-1]), node.outputs[0])


one = np.full((1, 8, 8, 1), -128, np.int8)
one[0, :, 3:5] = 127
for function in (in_numpy, in_tosa):
    model = tosajit.compile(resources.files("tosajit") / "digits.tflite", custom_ops={"SOFTMAX": function})
    print(f"{function.__name__}:", model(one)[0])
