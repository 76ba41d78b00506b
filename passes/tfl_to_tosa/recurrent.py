"""Simple recurrent operators, and what they share with the LSTM."""

from collections.abc import Callable, Sequence

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor
from tosajit.dialects.tosa.loops import blank, put, repeat, take

from . import activations, hybrid
from .node import Node
from .operands import Format, Operand
from .quantization import Rounding, centre, rescale
from .registry import FLOAT, lowers
from .weighted import add_bias, dot, float_dot, require_rank, require_weights

Cell = Callable[[Tensor, list[Tensor]], Sequence[Tensor]]
"""From one step's prepared input and the states to the next states. The first state is also the step's output."""


def activate(node: Node, x: Tensor) -> Tensor:
    return activations.activate(node.option("fused_activation_function", "NONE"), x)


def require_state(state: Operand, element: str, shape: Sequence[int]) -> None:
    require(state.variable is not None, "expected a variable tensor as the state, found an ordinary one")
    fits = state.element == element and state.size == np.prod(shape)
    require(fits, f"expected a state of {element}{list(shape)}, found {state.element}{list(state.shape)}")


def steps_of(node: Node, x: Operand) -> Tensor:
    """The input as [time, batch, features]. An operator without SEQUENCE in its name takes one step."""
    sequence = "SEQUENCE" in node.operator
    require_rank(x, 3 if sequence else 2, "an input")
    require(x.size, f"expected an input, found an empty tensor of shape {list(x.shape)}")
    return _reorder(node, tosa.with_rank(x, 3))


def is_batch_major(node: Node) -> bool:
    return "SEQUENCE" in node.operator and not node.option("time_major", False)


def _reorder(node: Node, x: Tensor) -> Tensor:
    return tosa.transpose(x, (1, 0, 2)) if is_batch_major(node) else x


def unfold(
    node: Node,
    steps: Tensor,
    prepare: Callable[[Tensor], Tensor],
    cell: Cell,
    states: Sequence[Operand],
    extra: Tensor | None = None,
) -> Tensor:
    """Run a cell over time and keep its last states. `prepare` takes the rows of all steps at once, before the loop,
    and `extra` is added to what it gives."""
    time, batch, features = steps.shape
    rows = prepare(tosa.reshape(steps, (time * batch, features)))
    prepared = tosa.reshape(rows + extra if extra else rows, (time, batch, -1))
    first = [tosa.reshape(state, (batch, -1)) for state in states]

    def step(t: Tensor, values: list[Tensor]) -> list[Tensor]:
        following = cell(take(prepared, t), values[1:])
        return [put(values[0], t, following[0]), *following]

    outputs, *last = repeat(time, step, [blank(time, first[0].shape, first[0].element), *first])
    for state, value in zip(states, last, strict=True):
        _keep(node, state, value)
    return _reorder(node, outputs) if "SEQUENCE" in node.operator else tosa.reshape(outputs, (batch, -1))


def _keep(node: Node, state: Operand, value: Tensor) -> None:
    node.function.variables.write(str(state.variable), tosa.reshape(value, state.shape))


@lowers("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", types=FLOAT)
def rnn(node: Node, x: Operand, weights: Operand, recurrent: Operand, bias: Operand, state: Operand) -> Tensor:
    return run_rnn(node, x, weights, recurrent, bias, state)


def run_rnn(
    node: Node,
    x: Operand,
    weights: Operand,
    recurrent: Operand,
    bias: Operand,
    state: Operand,
    extra: Tensor | None = None,
) -> Tensor:
    """h = activation(W x + b + extra + R h), where `extra` has a row for each step and batch."""
    steps, units = steps_of(node, x), bias.size
    found = f"{list(weights.shape)} and {list(recurrent.shape)}"
    fits = (weights.shape, recurrent.shape) == ((units, x.shape[-1]), (units, units))
    require(fits, f"expected weights of shapes {[units, x.shape[-1]]} and {[units, units]}, found {found}")
    for matrix in (weights, recurrent):
        require_weights(x, matrix, bias, units)
    require_state(state, "f32", (steps.shape[1], units))

    def cell(prepared: Tensor, states: list[Tensor]) -> list[Tensor]:
        return [activate(node, prepared + float_dot(node, states[0], recurrent))]

    return unfold(node, steps, lambda rows: float_dot(node, rows, weights, bias), cell, [state], extra)


@lowers("SVDF", types=(*FLOAT, "int8"))
def svdf(node: Node, x: Operand, features: Operand, time: Operand, bias: Operand | None, state: Operand) -> Tensor:
    """Each filter's response joins its memory, which is weighted over time. A unit sums `rank` neighbouring filters."""
    for operand, what in ((x, "an input"), (features, "feature weights"), (time, "time weights")):
        require_rank(operand, 2, what)
    (batch, depth), (filters, memory), rank = x.shape, time.shape, node.option("rank", 0)
    require(time.size, f"expected time weights, found an empty tensor of shape {list(time.shape)}")
    require(rank > 0 and not filters % rank, f"expected a rank that divides {filters} filters, found {rank}")
    expected = (filters, depth)
    require(features.shape == expected, f"expected weights of shape {list(expected)}, found {list(features.shape)}")
    require_weights(x, features, None, filters)
    require(not bias or bias.size == filters // rank, f"expected a bias of {filters // rank} values")
    require(x.is_float or time.dtype in ("int16", "int8"), f"expected integer time weights, found {time.dtype}")
    require_state(state, "f32" if x.is_float else time.element, (batch, filters * memory))
    response = float_dot(node, x, features) if x.is_float else _integer_response(x, features, state.format)
    older = tosa.slice_axis(tosa.reshape(state, (batch, filters, memory)), 2, 1, memory - 1)
    memories = tosa.concat([older, tosa.reshape(response, (batch, filters, 1))], 2)
    _keep(node, state, memories)
    if x.is_float:
        products = memories * (time if time.is_float else tosa.cast(hybrid.signed(time), "f32") * time.scale)
    elif state.dtype == "int8":
        products = centre(Operand.of(memories, state.format)) * tosa.cast(time, "i32")
    else:
        products = memories * time
    sums = tosa.reduce("sum", tosa.reshape(products, (batch, filters // rank, rank * memory)), [2])
    y = add_bias(tosa.reshape(sums, (batch, filters // rank)), bias)
    if x.is_float:
        return activate(node, y)
    # The integer reference kernel does not apply the activation.
    return rescale(y, state.scale * time.scale / node.output.scale, Rounding.DOUBLE, node.output)


def _integer_response(x: Operand, features: Operand, memory: Format) -> Tensor:
    """Only tflite-micro runs a memory of int8. It adds the zero point after saturating, so the sum may wrap around."""
    total = dot(x, features, None, (x.zero_point, 0))
    steps = rescale(total, x.scale * features.scale / memory.scale, Rounding.DOUBLE, Format(memory.dtype))
    return tosa.cast(tosa.cast(steps, "i32") + memory.zero_point, "i8") if memory.dtype == "int8" else steps
