"""What every pass may rely on in a kernel graph that comes from outside. Above all, no kernel leaves its buffers."""

import math

from ..elements import F32, I1, I8, I16, I32, I64
from ..errors import ModelError
from ..instruction_sets import Dot
from ..target import Target
from ..tosa.arithmetic import ELEMENTWISE
from .buffers import Ref, Space
from .computations import (
    Blockwise,
    Callback,
    Depthwise,
    Fourier,
    Gather,
    Map,
    Matmul,
    PackedGather,
    Pad,
    Plain,
    Pool,
    Reduce,
    Resize,
    Rowwise,
    Scan,
    Scatter,
    Sliding,
    TopK,
    Weighted,
)
from .expressions import ROW_OPS, Expr, Rescale
from .graph import Kernel, KernelGraph, nested, touched
from .legality import schedule_problem
from .schedules import SPAN, WIDTHS, Columns, Rows, Streams, Strips, Winograd, panel_width, tiles
from .views import Shape

_UNARY = "bitwise_not logical_not abs negate clz ceil floor exp log sin cos tanh erf sigmoid reciprocal rsqrt sqrt elu"
_TABLES = ("table", "hinge", "lookup", "interpolate", "checked_lookup")
_UNLOWERED = (
    *("identity", "clamp", "clamp_number", "rescale", "shifted_mul", "offset_negate", "rounding_shift_right"),
    *("interpolate", "checked_lookup"),
)
_CONVERSIONS = ("cast", "bitcast", "zext", "saturate", "round_away", "truncate")
_COMPARISONS = ("equal", "greater", "greater_equal")
_ARITIES = {
    **dict.fromkeys((*ELEMENTWISE, "divide", "maximum_number", "minimum_number"), 2),
    **dict.fromkeys(("shifted_mul", "rounding_shift_right"), 2),
    **dict.fromkeys((*_UNARY.split(), *_TABLES, *_CONVERSIONS, "identity", "check", "offset_negate"), 1),
    **dict.fromkeys(ROW_OPS, 1),
    "hinge": 2,
    **dict.fromkeys(("select", "fma", "high_mul", "clamp", "clamp_number", "rescale"), 3),
    **dict.fromkeys(("load", "const", "result"), 0),
}
_CHANGING_TYPE = (*_TABLES, *_CONVERSIONS, "rescale", "mul", "shifted_mul")
_COMBINERS = [
    "add",
    "mul",
    "maximum",
    "minimum",
    "maximum_number",
    "minimum_number",
    "logical_and",
    "logical_or",
    "argmax",
    "argmax_number",
]
_OPTIONAL_ROLES = ("bias", "filter", "taps")


def check(condition: object, complaint: str) -> None:
    if not condition:
        raise ModelError(complaint)


def verify(graph: KernelGraph) -> None:
    for buffer, info in (graph.inputs | graph.outputs).items():
        fits = min(info.shape, default=0) >= 0 and math.prod(info.shape) * info.dtype.itemsize == buffer.bytes
        check(fits and info.dtype.kind in "biufc", f"'{info.name}': expected {buffer.bytes} bytes, found {info}")
    for signature in graph.signatures:
        for pairs, ports in ((signature.inputs, graph.inputs), (signature.outputs, graph.outputs)):
            check(all(0 <= i < len(ports) for _, i in pairs), f"signature '{signature.key}' names no tensor")
    for buffer in graph.buffers():
        offset, alignment = buffer.offset or 0, graph.target.alignment
        check(offset >= 0 and not offset % alignment, f"expected offsets that {alignment} divides, found {offset}")
    check(len(graph.ties) <= len(graph.inputs), "expected an input for each tie")
    fixed = {*graph.buffers(Space.WEIGHTS), *list(graph.inputs)[: len(graph.inputs) - len(graph.ties)]}
    for statement in nested(graph.statements):
        try:
            for ref in touched(statement):
                _verify_ref(ref)
            if isinstance(statement, Kernel):
                check(statement.output.buffer not in fixed, "it writes an input or weights")
                _verify_kernel(statement, graph.target)
        except ModelError as error:
            place = statement.owner if isinstance(statement, Kernel) else "+".join(statement.layers)
            raise ModelError(f"{place or 'a kernel'}: {error}") from None


def verify_ready(graph: KernelGraph) -> None:
    """That no view leaves its buffer, and nothing has undone the work of a required pass."""
    for buffer in graph.buffers():
        lies_anywhere = buffer.space in (Space.INPUT, Space.OUTPUT, Space.WEIGHTS)
        check(lies_anywhere or buffer.offset is not None, "expected an offset on each buffer, as plan-memory gives")
    for kernel in graph.kernels():
        computation = kernel.computation
        place = kernel.owner or "a kernel"
        for ref in touched(kernel):
            _verify_ref(ref)
        dense = [(kernel.operands[role], axes) for role, axes in computation.dense_axes.items()]
        is_legal = all(ref.view.has_dense_rows(axes) for ref, axes in dense) and not isinstance(computation, Pad)
        check(is_legal, f"{place}: expected dense operands and no kernel.pad, as legalize leaves")
        is_packed = kernel.packing or not isinstance(computation, Weighted | Blockwise)
        check(is_packed, f"{place}: expected a schedule and a packing")
        for expr in kernel.ops:
            check(expr.op not in _UNLOWERED, f"{place}: expected no kernel.{expr.op} after lower-bodies")


def _verify_ref(ref: Ref) -> None:
    view, buffer = ref.view, ref.buffer
    inside = view.size and view.extent[0] >= 0 and view.extent[1] <= buffer.size
    found = f"{view.element}{list(view.shape)} with strides {list(view.strides)} at {view.offset}"
    check(
        inside and view.element is buffer.element, f"a view of {found} does not fit in {buffer.element}[{buffer.size}]"
    )


def _verify_kernel(kernel: Kernel, target: Target) -> None:
    computation = kernel.computation
    if isinstance(computation, Callback):
        problem = computation.problem(list(kernel.operands.values()), kernel.output)
        check(not problem, problem)
    elif not isinstance(computation, Plain):
        roles = [role for role in computation.roles if role in kernel.operands or role not in _OPTIONAL_ROLES]
        check(list(kernel.operands) == roles, f"expected the operands {roles}, found {list(kernel.operands)}")
    has_body = computation.is_anchor or isinstance(computation, Map | Reduce | Rowwise)
    check(bool(kernel.body) == has_body, f"expected a {computation.name} to store {'a' if has_body else 'no'} value")
    if kernel.body:
        _verify_body(kernel, kernel.body)
    if isinstance(computation, Sliding):
        _verify_window(kernel, computation)
    if kernel.schedule and (reason := schedule_problem(kernel, kernel.schedule, target)):
        raise ModelError(reason)
    check(kernel.schedule or not kernel.packing, "expected a schedule beside the packing")
    for role, shape in _expected_shapes(kernel, target).items():
        found = kernel.output.shape if role == "output" else role in kernel.operands and kernel.operands[role].shape
        check(found == shape, f"expected {role} of shape {list(shape)}, found {found and list(found)}")


def _verify_body(kernel: Kernel, body: Expr) -> None:
    computation, output = kernel.computation, kernel.output
    for expr in kernel.ops:
        _verify_expression(expr)
    for ref in kernel.loads:
        check(ref.shape == output.shape, f"expected loads of shape {list(output.shape)}, found {list(ref.shape)}")
    uses_result = any(expr.op == "result" for expr in kernel.ops)
    check(uses_result == computation.is_anchor, "expected kernel.result in the body of an anchor, and in no other")
    if isinstance(computation, Rowwise):
        check(
            len(output.shape) == 2 and output.view.has_dense_rows(), f"expected dense rows, found {list(output.shape)}"
        )
    for expr in (expr for expr in kernel.ops if expr.op in ROW_OPS):
        check(
            isinstance(computation, Rowwise) and expr.element is F32, f"expected {expr.op} on f32 in a rowwise kernel"
        )
    stored = body.element
    if isinstance(computation, Reduce):
        axes, combiner = computation.axes, computation.combiner
        check(combiner in _COMBINERS, f"expected one of the combiners {', '.join(_COMBINERS)}, found {combiner}")
        neighbours = axes and axes == tuple(range(len(output.shape))[axes[0] :][: len(axes)])
        check(neighbours, f"expected neighbouring axes of {list(output.shape)}, found {list(axes)}")
        stored = I32 if combiner.startswith("argmax") else stored
    check(stored is output.element, f"expected to store {output.element}, found {stored}")


def _verify_expression(expr: Expr) -> None:
    op, types = expr.op, [argument.element for argument in expr.arguments]
    check(op in _ARITIES, f"expected an op of a body, found kernel.{op}")
    check(len(types) == _ARITIES[op], f"expected {_ARITIES[op]} operands for kernel.{op}, found {len(types)}")
    check(bool(expr.ref) == (op == "load" or op in _TABLES), f"expected a view on loads and tables alone, found {op}")
    check(op != "bitcast" or {*types, expr.element} == {F32, I32}, "expected a bitcast between f32 and i32")
    if op in _COMPARISONS:
        fits = types[0] is types[1] and expr.element is I1
    elif op == "select":
        fits = types == [I1, expr.element, expr.element]
    elif op == "load":
        fits = expr.ref is not None and expr.ref.element is expr.element
    else:
        fits = op in _CHANGING_TYPE or all(element is expr.element for element in types)
    check(fits, f"kernel.{op} cannot give {expr.element} from ({', '.join(types)})")
    if op in _TABLES and expr.ref:
        entries = {"table": (I8, 256), "hinge": (I8, 6), "interpolate": (I16, 513)}.get(op)
        fits = len(expr.ref.shape) == 1 and expr.ref.view.is_contiguous
        check(fits and entries in (None, (types[0], expr.ref.view.size)), f"the entries do not fit kernel.{op}")
    if isinstance(expr.value, Rescale):
        check(
            all(x.op == "load" and x.ref and x.ref.is_constant for x in expr.arguments[1:]), "a rescale needs constants"
        )
    if op.startswith("clamp"):
        check(all(bound.op == "const" for bound in expr.arguments[1:]), "expected constants as the bounds of a clamp")


def _verify_window(kernel: Kernel, computation: Sliding) -> None:
    window, x, output = computation.window, kernel.operands["input"], kernel.output
    check(
        min(*window.outputs, *window.size, *window.stride, *window.dilation) > 0, f"expected positive sizes in {window}"
    )
    check(len(x.shape) == 4, f"expected an input of rank 4, found {list(x.shape)}")
    pixels = x.shape[0] * window.pixels
    check(
        math.prod(output.shape[:-1]) == pixels and output.shape, f"expected {pixels} pixels, found {list(output.shape)}"
    )
    mixes_channels = isinstance(computation, Matmul | Blockwise)
    check(mixes_channels or output.shape[-1] == x.shape[3], f"expected {x.shape[3]} output channels")
    if isinstance(computation, Pool):
        check(computation.combiner in _COMBINERS[:6], f"expected a sum or an extreme, found {computation.combiner}")
    elif "bias" in kernel.operands:
        check(kernel.operands["bias"].is_constant, "expected a constant bias")


def _expected_shapes(kernel: Kernel, target: Target) -> dict[str, Shape]:
    """By role, as far as the other operands decide them."""
    shapes, output = {role: ref.shape for role, ref in kernel.operands.items()}, kernel.output.shape
    match kernel.computation:
        case Matmul() | Blockwise() if kernel.packing and isinstance(kernel.schedule, Streams):
            return _streamed_shapes(kernel, kernel.schedule, target)
        case Blockwise():
            return {
                "weights": (1, shapes["input"][3], kernel.channels),
                "scales": (_blocks(kernel, 0), kernel.channels),
            }
        case PackedGather() as gather:
            return _table_shapes(kernel, gather, target)
        case Matmul() | Depthwise():
            return _packed_shapes(kernel) if kernel.packing else _weighted_shapes(kernel)
        case Pad(before=before):
            fits = len(before) == len(output) == len(shapes["input"]) and min(before, default=0) >= 0
            ends = zip(before, shapes["input"], output, strict=False)
            check(fits and all(start + size <= whole for start, size, whole in ends), "the input does not fit")
            return {"fill": (1,)}
        case Gather() | Scatter() as indexing:
            rows, values = (output, shapes["values"]) if isinstance(indexing, Gather) else (shapes["updates"], output)
            check(len(rows) == len(values) == 3 and rows[::2] == values[::2], "expected [N, W, C] and [N, K, C]")
            combiner = indexing.combiner if isinstance(indexing, Scatter) else "replace"
            check(combiner in ("replace", *_COMBINERS[:4]), f"expected a scatter's combiner, found {combiner}")
            return {"indices": rows[:2]}
        case Scan():
            fits = len(output) == 3 and kernel.output.view.has_dense_rows(2)
            check(fits and kernel.output.element is kernel.operands["input"].element, "expected dense sums [N, K, C]")
            return {"input": output}
        case TopK():
            rows = shapes["input"]
            fits = len(rows) == len(output) == 2 and output[1] <= rows[1] and kernel.output.view.has_dense_rows()
            check(fits and kernel.output.element is I32, "expected rows [N, C] and dense places [N, K] in i32")
            check(kernel.operands["input"].element in (F32, I32, I64), "expected rows of f32, i32 or i64")
            return {"output": (rows[0], output[1])}
        case Fourier():
            planes = shapes["input"]
            check(len(planes) == 3 and math.prod(planes[1:]).bit_count() == 1, "expected planes of powers of two")
            return {"roots": (2, max(*planes[1:], 2) // 2), "output": (2, *planes[:2], planes[2] // 2 + 1)}
        case Resize():
            return _resize_shapes(kernel)
    return {}


def _resize_shapes(kernel: Kernel) -> dict[str, Shape]:
    x, rows, columns = (kernel.operands[role] for role in ("input", "rows", "columns"))
    check(len(x.shape) == 4, f"expected an input of rank 4, found {list(x.shape)}")
    for table, size in ((rows, x.shape[1]), (columns, x.shape[2])):
        inside = table.is_constant and table.shape[1:] == (2,) and 0 <= table.values.min() <= table.values.max() < size
        check(inside, f"expected constant pairs of indices below {size}")
    pixels = x.shape[0] * rows.shape[0] * columns.shape[0]
    fits = kernel.output.shape[-1:] == x.shape[3:] and kernel.output.view.size == pixels * x.shape[3]
    check(fits, f"expected {pixels} pixels of {x.shape[3]} channels, found {list(kernel.output.shape)}")
    return {"row_weights": rows.shape, "column_weights": columns.shape}


def _weighted_shapes(kernel: Kernel) -> dict[str, Shape]:
    window, channels = kernel.window, kernel.channels
    batches, _, _, depth = kernel.operands["input"].shape
    if isinstance(kernel.computation, Depthwise):
        weights: Shape = (*window.size, channels)
    else:
        weights = (1 if kernel.operands["weights"].shape[:1] == (1,) else batches, window.cells * depth, channels)
    optional = {"bias": (channels,), "taps": (window.cells, channels)}
    return {"weights": weights} | {role: shape for role, shape in optional.items() if role in kernel.operands}


def _blocks(kernel: Kernel, axis: int) -> int:
    """Their number, from that axis of the scales."""
    x, scales = kernel.operands["input"], kernel.operands["scales"]
    are_known = scales.is_constant and kernel.operands["weights"].is_constant and x.element is I8
    fits = len(scales.shape) > axis and not x.shape[3] % scales.shape[axis]
    check(are_known and fits, "expected bytes, and constant weights with a scale for each block")
    return scales.shape[axis]


def _streams_shape(channels: int, blocks: int, depth: int, bits: int, dot: Dot, target: Target) -> Shape:
    width = panel_width(dot, target)
    words = tiles(depth // blocks, SPAN) * SPAN * bits // (8 * dot.group)
    return tiles(channels, width), blocks, words, width, dot.group


def _streamed_shapes(kernel: Kernel, schedule: Streams, target: Target) -> dict[str, Shape]:
    is_scaled = isinstance(kernel.computation, Blockwise)
    depth = kernel.operands["input"].shape[3]
    blocks = _blocks(kernel, 1) if is_scaled else 1
    panels, _, _, width, _ = weights = _streams_shape(
        kernel.channels, blocks, depth, schedule.bits, schedule.dot, target
    )
    check(all(ref.is_whole for role, ref in kernel.operands.items() if role != "input"), "expected whole constants")
    return {"weights": weights, "bias": (panels, 1, width)} | ({"scales": (panels, blocks, width)} if is_scaled else {})


def _table_shapes(kernel: Kernel, gather: PackedGather, target: Target) -> dict[str, Shape]:
    output, bits = kernel.output, gather.bits
    check(bits in WIDTHS and kernel.operands["values"].is_whole, "expected a whole table of 2, 4 or 8 bits")
    fits = len(output.shape) == 3 and output.view.has_dense_rows() and not output.shape[2] % SPAN
    check(fits and output.element is I8, "expected dense rows of bytes, in whole spans")
    values = _streams_shape(gather.rows, 1, output.shape[2], bits, target.dot_for(bits), target)
    return {"values": values, "indices": (1, output.shape[1])}


def _packed_shapes(kernel: Kernel) -> dict[str, Shape]:
    assert kernel.schedule and kernel.packing
    schedule, packing, window, x = kernel.schedule, kernel.packing, kernel.window, kernel.operands["input"]
    batches, _, _, depth = x.shape
    group, columns = schedule.dot.group, schedule.tile[1]
    panels = tiles(kernel.channels, columns)
    runs, length = window.runs(depth)
    if isinstance(schedule, Rows | Columns):
        apart, grouped = window.size if isinstance(schedule, Rows) else window.size[::-1]
        shapes = {
            "weights": (panels, apart, tiles(grouped, group), columns, group),
            "bias": (1, panels, columns),
        }
    elif isinstance(schedule, Winograd):
        shapes = {
            "weights": (1, panels, window.span(0, schedule.patch) ** 2, depth // group, columns, group),
            "bias": (1, panels, columns),
        }
    else:
        shapes = {
            "weights": (batches, panels, runs, tiles(length, group), columns, group),
            "bias": (batches, panels, columns),
        }
        in_place = x.element is schedule.dot.operand and not window.is_padded(x.shape) and not length % group
        check(packing.copies_input or in_place, "expected copies_input, since the input cannot be read in place")
    if packing.window_factor:
        sums_bytes = isinstance(schedule, Strips) and schedule.dot.operand is I8 and length >= group
        check(sums_bytes, "expected a window_factor only on strips with a dot of bytes, and a whole group in each run")
    if packing.at_run_time:
        shapes["weights"] = _weighted_shapes(kernel)["weights"]
    if packing.repairs:
        check(schedule.dot is Dot.FMA and x.element is F32, "expected only float sums to be repaired")
        shapes |= {"filter": (window.cells * depth, kernel.channels), "taps": (window.cells, kernel.channels)}
    return shapes
