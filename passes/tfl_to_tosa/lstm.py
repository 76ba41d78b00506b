"""The LSTM operators. Their operands are sorted into a `Layer`, which a float or an integer cell then runs."""

from collections.abc import Sequence

from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .lstm_cells import FloatCell, IntegerCell, MicroCell
from .lstm_layer import Layer
from .node import Node
from .operands import Operand
from .recurrent import steps_of, unfold
from .registry import FLOAT, lowers


@lowers("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", types=(*FLOAT, "int8", "int16"))
def lstm(node: Node, x: Operand, *operands: Operand | None) -> Tensor:
    return run_lstm(node, x, operands)


def run_lstm(node: Node, x: Operand, operands: Sequence[Operand | None], extra: Tensor | None = None) -> Tensor:
    """`extra` is added to the gates' sums. It has a row for each step and batch."""
    kernel = node.option("kernel_type", "FULL")
    require(kernel == "FULL", f"expected the FULL kernel, found {kernel}")
    steps = steps_of(node, x)
    layer = Layer.of(x, operands, batch=steps.shape[1])
    cell = _cell(node, layer, x)
    return unfold(node, steps, cell.prepare, cell.step, [layer.output_state, layer.cell_state], extra)


def _cell(node: Node, layer: Layer, x: Operand) -> FloatCell | IntegerCell | MicroCell:
    """tflite-micro runs only plain sequences. It alone runs those of int16."""
    if x.is_float:
        return FloatCell(node, layer)
    if node.operator == "UNIDIRECTIONAL_SEQUENCE_LSTM" and layer.is_plain and (node.is_micro or x.dtype == "int16"):
        return MicroCell(node, layer, x)
    plain = "a sequence with an input gate, and no peephole, projection or normalization"
    require(x.dtype == "int8", f"expected {plain} for an input of type {x.dtype}")
    return IntegerCell(node, layer, x)
