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


@lowers("STABLEHLO_COMPOSITE")
def composite(node: Node, *operands: Operand) -> Sequence[Tensor]:
    return node.function.inline(node.option("decomposition_subgraph_index", 0), operands)


@lowers("IF", types=("bool",))
def if_(node: Node, condition: Operand, *operands: Operand) -> Sequence[Tensor]:
    """The variables that either branch writes become further results."""
    function, chosen = node.function, _scalar(condition)
    then, otherwise = (node.option(f"{name}_subgraph_index", 0) for name in ("then", "else"))
    if chosen.data is not None:
        return function.inline(then if chosen.data else otherwise, operands)
    _, names = function.rehearse(lambda: [function.inline(subgraph, operands) for subgraph in (then, otherwise)])

    def branch(subgraph: int, _: list[Tensor]) -> list[Tensor]:
        with function.variables.region():
            results = function.inline(subgraph, operands)
            return [*map(function.variables.read, names), *results]

    return _write_back(function, names, tosa.cond_if(chosen, partial(branch, then), partial(branch, otherwise)))


@lowers("WHILE")
def while_(node: Node, *operands: Operand) -> Sequence[Tensor]:
    """A `tosa.while_loop`, unless the sizes in the body follow a counter. Then it is unrolled."""
    function = node.function
    test, body = (node.option(f"{name}_subgraph_index", 0) for name in ("cond", "body"))
    values: Sequence[Tensor] = operands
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
