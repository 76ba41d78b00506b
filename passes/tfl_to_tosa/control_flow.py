"""Operators that call subgraphs."""

import itertools
from collections.abc import Sequence
from functools import partial

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.limits import limits
from tosajit.dialects.tosa import Tensor

from .function import TosaFunction
from .node import Node
from .operands import Operand
from .registry import lowers
from .tensor_lists import is_reserved


@lowers("STABLEHLO_COMPOSITE")
def composite(node: Node, *operands: Operand) -> Sequence[Tensor]:
    return node.function.inline(node.option("decomposition_subgraph_index", 0), operands)


@lowers("IF", types=("bool",))
def if_(node: Node, condition: Operand, *operands: Operand) -> Sequence[Tensor]:
    subgraphs = [node.option(f"{name}_subgraph_index", 0) for name in ("then", "else")]
    return _first_true(node.function, [_scalar(condition)], subgraphs, operands)


@lowers("STABLEHLO_CASE", types=("int32",))
def case(node: Node, index: Operand, *operands: Operand) -> Sequence[Tensor]:
    """An index out of range chooses the last branch."""
    subgraphs = node.integers("branch_subgraph_indices")
    require(subgraphs, "expected at least one branch, found none")
    limits.check("nesting", len(subgraphs) - 1, "the depth of a choice among branches")
    conditions = [tosa.equal(tosa.reshape(index, ()), i) for i in range(len(subgraphs) - 1)]
    return _first_true(node.function, conditions, subgraphs, operands)


def _first_true(
    function: TosaFunction, conditions: Sequence[Tensor], subgraphs: Sequence[int], operands: Sequence[Operand]
) -> Sequence[Tensor]:
    """Call the subgraph of the first condition that holds, or else the last, which has none. The variables that any
    branch writes become further results."""
    if not conditions or conditions[0].data:
        return function.inline(subgraphs[0], operands)
    if conditions[0].data is not None:
        return _first_true(function, conditions[1:], subgraphs[1:], operands)
    _, names = function.rehearse(lambda: [function.inline(subgraph, operands) for subgraph in subgraphs])

    def branch(tests: Sequence[Tensor], choices: Sequence[int], _: list[Tensor]) -> list[Tensor]:
        with function.variables.region():
            results = _first_true(function, tests, choices, operands)
            return [*map(function.variables.read, names), *results]

    then = partial(branch, (), subgraphs[:1])
    otherwise = partial(branch, conditions[1:], subgraphs[1:])
    return _write_back(function, names, tosa.cond_if(conditions[0], then, otherwise))


@lowers("WHILE")
def while_(node: Node, *operands: Operand) -> Sequence[Tensor]:
    """A `tosa.while_loop`, unless the sizes in the body follow a counter. Then it is unrolled."""
    function = node.function
    test, body = (node.option(f"{name}_subgraph_index", 0) for name in ("cond", "body"))
    values = _with_room(function, body, operands)
    lowered, names = function.rehearse(lambda: _loop(function, test, body, values, []))
    if not lowered:
        refused = function.report.refusals
        for steps in itertools.count():
            more = _test(function, test, values).data
            if more is None:
                break
            if not more:
                return values
            limits.check("unrolled_steps", steps + 1, "the number of steps in a loop whose sizes change")
            values = _step(function, body, values)
            if function.report.refusals > refused:
                return values
    return _loop(function, test, body, values, names)


def _with_room(function: TosaFunction, body: int, operands: Sequence[Operand]) -> Sequence[Tensor]:
    """Reserved lists become zeros, of the shape that a trial of the first step gives them."""
    results: list[Operand] = []
    if not any(map(is_reserved, operands)):
        return operands
    function.rehearse(lambda: results.extend(_step(function, body, operands)))
    return [
        tosa.broadcast_to(tosa.constant(0, after.element), after.shape) if is_reserved(before) else before
        for before, after in zip(operands, results or operands, strict=True)
    ]


def _loop(function: TosaFunction, test: int, body: int, values: Sequence[Tensor], names: Sequence[str]) -> list[Tensor]:
    """The loop carries the named variables and the values that the body changes. Other constants stay constants."""
    kept = function.passed_through(body)
    moving = [i for i in range(len(values)) if i not in kept]

    def merge(carried: Sequence[Tensor]) -> list[Tensor]:
        changed = dict(zip(moving, _write_back(function, names, carried), strict=True))
        return [changed.get(i, value) for i, value in enumerate(values)]

    def split(merged: Sequence[Tensor]) -> list[Tensor]:
        return [*map(function.variables.read, names), *(merged[i] for i in moving)]

    def condition(carried: list[Tensor]) -> list[Tensor]:
        with function.variables.region():
            arguments, writes = merge(carried), len(function.variables.writes)
            more = _test(function, test, arguments)
            require(len(function.variables.writes) == writes, "a loop's condition may not assign variables")
            return [more]

    def step(carried: list[Tensor]) -> list[Tensor]:
        with function.variables.region():
            return split(_step(function, body, merge(carried)))

    return merge(tosa.while_loop(condition, step, split(values)))


def _step(function: TosaFunction, subgraph: int, values: Sequence[Tensor]) -> list[Operand]:
    results = function.inline(subgraph, values)
    require(len(results) == len(values), f"expected a body with {len(values)} results, found {len(results)}")
    return results


def _test(function: TosaFunction, subgraph: int, values: Sequence[Tensor]) -> Tensor:
    results = function.inline(subgraph, values)
    require(len(results) == 1, f"expected a condition with 1 result, found {len(results)}")
    return _scalar(results[0])


def _scalar(condition: Operand) -> Tensor:
    found = f"{condition.dtype}{list(condition.shape)}"
    require(condition.dtype == "bool" and condition.size == 1, f"expected one bool as the condition, found {found}")
    return tosa.reshape(condition, ())


def _write_back(function: TosaFunction, names: Sequence[str], values: Sequence[Tensor]) -> list[Tensor]:
    """Assign the first values to the named variables, and return the rest."""
    for name, value in zip(names, values, strict=False):
        function.variables.write(name, value)
    return list(values[len(names) :])
