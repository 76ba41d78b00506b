"""An LSTM's operands, sorted by gate and checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import UnsupportedError, require
from tosajit.dialects.signature import Quantization
from tosajit.dialects.tosa import Tensor

from . import hybrid
from .operands import Format, Operand
from .recurrent import require_state

GATES = ("input", "forget", "cell", "output")
_PEEPHOLES = {"input": 9, "forget": 10, "output": 11}

_WEIGHTS = ("float32", "float16", "int8", "uint8")
_FLOAT_TYPES = {"weights": _WEIGHTS, "peephole": _WEIGHTS, "bias": _WEIGHTS[:2], "norm": _WEIGHTS[:2]}
_INT8_TYPES = {"weights": ("int8",), "peephole": ("int16",), "bias": ("int32",), "norm": ("int16",)}
_TYPES: dict[str, Mapping[str, Sequence[str]]] = {
    "f32": _FLOAT_TYPES,
    "i8": _INT8_TYPES,
    "i16": _INT8_TYPES | {"bias": ("int64",)},
}
"""By the input's element type."""


@dataclass(frozen=True)
class Gate:
    weights: Operand
    recurrent: Operand
    bias: Operand
    peephole: Operand | None
    norm: Operand | None
    """The coefficients of layer normalization, after which the bias is added."""


@dataclass(frozen=True)
class Layer:
    gates: dict[str, Gate]
    """In the order of `GATES`. Without an input gate, it is 1 less the forget gate (CIFG)."""
    projection: Operand | None
    projection_bias: Operand | None
    output_state: Operand
    cell_state: Operand

    @staticmethod
    def of(x: Operand, rest: Sequence[Operand | None], batch: int) -> "Layer":
        require(len(rest) in (19, 23), f"expected 20 or 24 operands, found {len(rest) + 1}")
        operands, types = [x, *rest, *[None] * 4], _TYPES[x.element]

        def present(i: int) -> Operand:
            if (operand := operands[i]) is None or not operand.size:
                raise UnsupportedError(f"expected operand {i}, found it absent or empty")
            return operand

        def checked(i: int, kind: str, *shape: int) -> Operand:
            operand, expected = present(i), f"{' or '.join(types[kind])}{list(shape)} as operand {i}"
            fits = operand.shape == shape and operand.dtype in types[kind]
            require(fits, f"expected {expected}, found {operand.dtype}{list(operand.shape)}")
            return operand

        def optional(i: int | None, kind: str, *shape: int) -> Operand | None:
            return None if i is None or operands[i] is None else checked(i, kind, *shape)

        cells = present(13).size
        outputs = present(6).size // cells if operands[16] else cells
        gates = {
            name: Gate(
                checked(1 + i, "weights", cells, x.shape[-1]),
                checked(5 + i, "weights", cells, outputs),
                checked(12 + i, "bias", cells),
                optional(_PEEPHOLES.get(name), "peephole", cells),
                checked(20 + i, "norm", cells) if operands[21] else None,
            )
            for i, name in enumerate(GATES)
            if name != "input" or operands[1]
        }
        require_state(present(18), x.element, (batch, outputs))
        require_state(present(19), "f32" if x.is_float else "i16", (batch, cells))
        projection = optional(16, "weights", outputs, cells), optional(17, "bias", outputs)
        return Layer(gates, *projection, present(18), present(19))

    @property
    def cells(self) -> int:
        return self.gates["forget"].bias.size

    @property
    def is_plain(self) -> bool:
        has_extras = any(gate.peephole or gate.norm for gate in self.gates.values())
        return "input" in self.gates and not has_extras and not self.projection

    @property
    def weights(self) -> Operand:
        """The input weights of all gates as one matrix, so that a single product serves them."""
        return _stack([gate.weights for gate in self.gates.values()])

    @property
    def recurrent(self) -> Operand:
        return _stack([gate.recurrent for gate in self.gates.values()])

    @property
    def bias(self) -> Tensor | None:
        """What is added to the stacked product."""
        return None if self.gates["forget"].norm else tosa.concat([gate.bias for gate in self.gates.values()], 0)

    def split(self, stacked: Tensor) -> dict[str, Tensor]:
        return {name: tosa.slice_axis(stacked, 1, i * self.cells, self.cells) for i, name in enumerate(self.gates)}


def _stack(matrices: Sequence[Operand]) -> Operand:
    stacked = tosa.concat([hybrid.signed(matrix) for matrix in matrices], 0)
    if stacked.is_float:
        return Operand.of(stacked, Format("float32"))
    scales = tuple(np.repeat([matrix.scale for matrix in matrices], matrices[0].shape[0]).tolist())
    return Operand.of(stacked, Format("int8", Quantization(scales, (0,) * len(scales))))
