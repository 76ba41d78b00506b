"""Two recurrent layers in one node, of which the second runs backwards in time."""

from collections.abc import Callable, Sequence

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .lstm import run_lstm
from .node import Node
from .operands import Operand
from .recurrent import is_batch_major, run_rnn, steps_of
from .registry import FLOAT, lowers
from .weighted import float_dot, require_weights

Direction = Callable[[int, Operand, Tensor | None], Tensor]
"""Runs the forward (0) or the backward (1) layer on an input, with what the auxiliary input adds to its sums."""


@lowers("BIDIRECTIONAL_SEQUENCE_RNN", types=FLOAT)
def bidirectional_rnn(node: Node, x: Operand, *operands: Operand | None) -> list[Tensor]:
    """Each direction has weights, recurrent weights, a bias and a state. The auxiliary input and its weights follow."""
    require(len(operands) == 11, f"expected 12 operands, found {len(operands) + 1}")
    layers = [operand for operand in operands[:8] if operand]
    require(len(layers) == 8, "expected the weights, bias and state of both directions, found one absent")

    def run(direction: int, x: Operand, extra: Tensor | None) -> Tensor:
        weights, recurrent, bias, state = layers[4 * direction :][:4]
        return run_rnn(node, x, weights, recurrent, bias, state, extra)

    return _both_ways(node, run, x, operands[8], (operands[9:10], operands[10:]))


@lowers("BIDIRECTIONAL_SEQUENCE_LSTM", types=FLOAT)
def bidirectional_lstm(node: Node, x: Operand, *operands: Operand | None) -> list[Tensor]:
    """Each direction has an LSTM's 17 weights and biases, and then each its 2 states. The auxiliary input and its
    weights for each gate follow."""
    require(len(operands) == 47, f"expected 48 operands, found {len(operands) + 1}")

    def run(direction: int, x: Operand, extra: Tensor | None) -> Tensor:
        return run_lstm(node, x, [*operands[17 * direction :][:17], *operands[34 + 2 * direction :][:2]], extra)

    return _both_ways(node, run, x, operands[38], (operands[39:43], operands[43:]))


def _both_ways(
    node: Node, run: Direction, x: Operand, auxiliary: Operand | None, weights: Sequence[Sequence[Operand | None]]
) -> list[Tensor]:
    """An auxiliary input without weights is the backward layer's own input."""
    time = int(is_batch_major(node))

    def backwards(sequence: Operand) -> Operand:
        return Operand.of(tosa.reverse(sequence, time), sequence.format)

    if auxiliary and any(weights[0]):
        found = f"{list(auxiliary.shape)} beside {list(x.shape)}"
        require(auxiliary.shape[:2] == x.shape[:2], f"expected an auxiliary input for each step, found {found}")
        forward = run(0, x, _products(node, auxiliary, weights[0]))
        backward = run(1, backwards(x), _products(node, backwards(auxiliary), weights[1]))
    else:
        forward = run(0, x, None)
        backward = run(1, backwards(auxiliary or x), None)
    outputs = [forward, tosa.reverse(backward, time)]
    return [tosa.concat(outputs, 2)] if node.option("merge_outputs", False) else outputs


def _products(node: Node, x: Operand, matrices: Sequence[Operand | None]) -> Tensor:
    """The rows of all steps, times each matrix that is present, side by side."""
    rows = tosa.reshape(steps_of(node, x), (-1, x.shape[2]))
    products = []
    for matrix in filter(None, matrices):
        fits = x.is_float and matrix.shape[1:] == x.shape[2:]
        require(fits, f"expected auxiliary weights for {x.shape[2]} float inputs, found {list(matrix.shape)}")
        require_weights(x, matrix, None, matrix.shape[0])
        products.append(float_dot(node, rows, matrix))
    return tosa.concat(products, 1)
