"""Leaving an op to upstream's `tosa-to-linalg`: each goes in a function of its own, which a `kernel.plain` calls."""

from collections.abc import Sequence
from typing import Any

from mlir import ir

from tosajit.dialects.kernel import Builder, Plain, Ref
from tosajit.dialects.modules import body, create, create_function

# Ours at every level: addressing, the ops that must check an index or a divisor, and those that upstream computes
# otherwise than the specification: its integer RESIZE truncates a negative position instead of flooring it. It has no
# loops for TRANSPOSE_CONV2D, and computes RFFT2D in float32.
_ALWAYS_OURS = {"reshape", "identity", "gather", "scatter", "intdiv", "resize", "transpose_conv2d", "rfft2d", "custom"}
_LARGEST_INLINE = 513  # zero points, multipliers and tables must stay constants for upstream's patterns


class PlainFunctions:
    def __init__(self, module: ir.Module) -> None:
        self.module = module
        self.names: dict[str, str] = {}

    def takes(self, op: ir.Operation) -> bool:
        name = op.name.removeprefix("tosa.")
        tensors = [value.type for value in (*op.operands, *op.results) if isinstance(value.type, ir.RankedTensorType)]
        odd = any(str(tensor.element_type) in ("i1", "i4", "i48") for tensor in tensors)  # not as wide as in memory
        # To ignore NaN in a reduction, upstream keeps a buffer of i1, which it then cannot lower.
        odd |= name.startswith("reduce") and "nan_mode" in op.attributes and "IGNORE" in str(op.attributes["nan_mode"])
        return name not in _ALWAYS_OURS and not odd

    def call(self, builder: Builder, op: ir.Operation, operands: Sequence[Any], output: Ref) -> Ref:
        passed = [i for i, value in enumerate(op.operands) if not _is_inline(op, i, value)]
        with ir.InsertionPoint(self.module.body), ir.Location.unknown():
            function = create_function(
                "plain", [op.operands[i].type for i in passed], [op.result.type], sym_visibility="private"
            )
            with ir.InsertionPoint(body(function)):
                arguments = dict(zip(passed, body(function).arguments, strict=True))
                values = [arguments[i] if i in arguments else _anonymous(v.owner) for i, v in enumerate(op.operands)]
                result = _anonymous(op)
                for position, value in enumerate(values):
                    result.owner.operands[position] = value
                create("func.return", [result])
        text = function.get_asm(use_local_scope=True)
        if text in self.names:
            function.erase()
        else:
            self.names[text] = f"plain_{op.name.removeprefix('tosa.')}_{len(self.names)}"
            function.attributes["sym_name"] = ir.StringAttr.get(self.names[text])
        inputs = {str(i): builder.contiguous(operands[i]) for i in passed}
        return builder.kernel(Plain(self.names[text]), inputs, output)


def _is_inline(op: ir.Operation, position: int, value: ir.Value) -> bool:
    if isinstance(value, ir.BlockArgument) or not value.owner.name.startswith("tosa.const"):
        return False
    if value.owner.name == "tosa.const_shape" or (op.name == "tosa.rescale" and position):
        return True
    return bool(position) and value.type.rank == 1 and value.type.shape[0] <= _LARGEST_INLINE


def _anonymous(op: ir.Operation | ir.OpView) -> ir.Value:
    """A copy without the layer's name, since layers share the function."""
    copy = op.operation.clone(ir.InsertionPoint.current)
    copy.operation.location = ir.Location.unknown()
    return copy.results[0]
