"""The LSTM operators. Their operands are sorted into a `Layer`, which a float or an integer cell then runs."""

from collections.abc import Sequence

from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .lstm_cells import FloatCell, IntegerCell
from .lstm_layer import Layer
from .node import Node
from .operands import Operand
from .recurrent import steps_of, unfold
from .registry import FLOAT, lowers


@lowers("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", types=(*FLOAT, "int8"))
def lstm(node: Node, x: Operand, *operands: Operand | None) -> Tensor:
    return run_lstm(node, x, operands)


def run_lstm(node: Node, x: Operand, operands: Sequence[Operand | None], extra: Tensor | None = None) -> Tensor:
    """`extra` is added to the gates' sums. It has a row for each step and batch."""
    kernel = node.option("kernel_type", "FULL")
    require(kernel == "FULL", f"expected the FULL kernel, found {kernel}")
    steps = steps_of(node, x)
    layer = Layer.of(x, operands, batch=steps.shape[1])
    cell = FloatCell(node, layer) if x.is_float else IntegerCell(node, layer, x)
    return unfold(node, steps, cell.prepare, cell.step, [layer.output_state, layer.cell_state], extra)
