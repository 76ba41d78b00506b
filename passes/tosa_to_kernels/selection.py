"""A fused group as a kernel record and its operands."""

import math
from collections.abc import Callable
from dataclasses import asdict

from tosajit.dialects import schedules
from tosajit.dialects.kernel import Kernel
from tosajit.dialects.target import Target
from tosajit.dialects.views import View

from .bodies import expression
from .expressions import flatten, type_range
from .fusion import Group
from .graph import Node, Ref
from .packing import Plan, plan_depthwise, plan_matmul
from .pointwise import FUSIBLE
from .shortcuts import shorten
from .winograd import plan_winograd


def _plan_pool(node: Node, target: Target) -> Plan:
    sliding, combiner = node.attributes["sliding"], node.attributes["combiner"]
    cells = math.prod(sliding.window) if combiner == "add" else 1
    low, high = type_range(node.inputs[0].element)
    return Plan(schedules.Pool(**asdict(sliding), combiner=combiner), node.inputs, (low * cells, high * cells))


PLANNERS: dict[str, Callable[[Node, Target], Plan]] = {
    "matmul": plan_matmul,
    "depthwise": plan_depthwise,
    "pool": _plan_pool,
    "resize": lambda node, _: Plan(schedules.Resize(node.attributes["bilinear"]), node.inputs),
    "gather": lambda node, _: Plan(schedules.Gather(), node.inputs),
    "scatter": lambda node, _: Plan(schedules.Scatter(), node.inputs),
    "fourier": lambda node, _: Plan(schedules.Fourier(), node.inputs),
    "plain": lambda node, _: Plan(schedules.Plain(node.attributes["callee"]), node.inputs),
}
"""How each node that is not elementwise runs. Only the anchors among them have a body."""


def select(group: Group, target: Target, *, winograd: bool) -> tuple[Kernel, list[Ref]]:
    """`winograd` allows that form, whose weights are larger."""
    root, anchor, output = group.root, group.anchor, group.root.output
    if anchor is None and root.name not in (*FUSIBLE, "reduce"):
        plan = PLANNERS[root.name](root, target)
        return Kernel(plan.schedule, tuple(ref.view for ref in (*plan.operands, output))), [*plan.operands, output]
    shape = group.shape
    assert shape is not None
    if root.name == "reduce":
        plan, shape, view = _plan_reduction(root, shape)
    else:
        plan = _plan_anchor(anchor, target, winograd) if anchor else Plan(schedules.Map(), [])
        view = output.seen(output.view.reshape(shape)).view
    operands = list(plan.operands)
    body = flatten(shorten(expression(group, plan.range), shape), shape, operands)
    operands.append(output.seen(view))
    return Kernel(plan.schedule, tuple(ref.view for ref in operands), body), operands


def _plan_anchor(node: Node, target: Target, winograd: bool) -> Plan:
    if winograd and node.name == "matmul":
        return plan_matmul(node, target, plan_winograd)
    return PLANNERS[node.name](node, target)


def _plan_reduction(node: Node, shape: tuple[int, ...]) -> tuple[Plan, tuple[int, ...], View]:
    """The reduced axis may be several axes of the loop nest, or none if it has size 1."""
    whole, axis = node.inputs[0].shape, node.attributes["axis"]
    inner, length = math.prod(whole[axis + 1 :]), whole[axis]
    if length == 1:
        shape, axes = (1, *shape), (0,)
    else:
        axes = tuple(a for a in range(len(shape)) if inner <= math.prod(shape[a + 1 :]) < inner * length)  # type: ignore[assignment]
    kept = View.dense(node.output.element, [1 if a in axes else size for a, size in enumerate(shape)])
    return Plan(schedules.Reduce(node.attributes["combiner"], axes), []), shape, kept.broadcast(shape)
