"""Passes that replace TOSA ops by what a user's function builds. The function sees no handle of MLIR's."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn

from mlir import ir

from tosajit.dialects import tosa
from tosajit.dialects.attributes import array_of, attributes_of
from tosajit.dialects.errors import Error, InputError, LimitError, ModelError, require
from tosajit.dialects.locations import layer_of
from tosajit.dialects.modules import body, create, erase_unused, functions, operations, stage_of, walk
from tosajit.dialects.tosa import Shape, Tensor
from tosajit.dialects.tosa.lending import lending, lent, taken_back
from tosajit.dialects.tosa.tensor import LOAN
from tosajit.dialects.tosa.validation import violations

from .tosa_to_kernels.to_buffers.registry import READERS

Replacer = Callable[["Op"], Any]


class _Attributes(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise InputError(f"expected one of the attributes {sorted(self)}, found {name!r}")


class Op:
    """A TOSA op, as a rewrite sees it."""

    def __init__(self, op: ir.Operation) -> None:
        self.name: str = op.name.removeprefix("tosa.")
        self.layer = layer_of(op)
        self.inputs = tuple(map(_seen, op.operands))
        """A constant has its values in `data`, and a shape is a tuple."""
        self.outputs = tuple(map(_seen, op.results))
        """New ops may read them, to follow the op and not replace it."""
        self.attributes: dict[str, Any] = _Attributes(attributes_of(op))
        self._op = op
        self._loan = LOAN.get()

    def producer(self, position: int = 0) -> "Op | None":
        """The op that computes an input, or None for an argument."""
        require(self._loan is LOAN.get(), "expected an op of this call, found one that was kept from another")
        count = len(self.inputs)
        require(position in range(count), f"expected an input from 0 to {count - 1}, found {position!r}")
        source = _producer(self._op.operands[int(position)])
        return None if source is None else Op(source)

    def __repr__(self) -> str:
        return f"<tosa.{self.name} of {self.layer}>"


def _producer(value: ir.Value) -> ir.Operation | None:
    return None if isinstance(value, ir.BlockArgument) else value.owner.operation


def _seen(value: ir.Value) -> Tensor | Shape:
    source = _producer(value)
    if source and source.name == "tosa.const_shape":
        return tuple(array_of(source.attributes["values"]).ravel().tolist())
    is_static = isinstance(value.type, ir.RankedTensorType) and value.type.has_static_shape
    require(is_static, f"expected a tensor of static shape, found {value.type}")
    if source and source.name == "tosa.const":
        return lent(
            tosa.constant(array_of(source.attributes["values"]), str(value.type.element_type), layer_of(source))
        )
    return tosa.wrap(value)


def rewrite(*names: str) -> Callable[[Replacer], Callable[[ir.Module], None]]:
    """Make a pass of a function that is called once with each op of these names, such as `"clamp"`.

    It returns what replaces the op's results, with their shapes and types, or None to keep the op.
    """
    known = sorted({*READERS, "custom"})
    if not names or not all(isinstance(name, str) and name.removeprefix("tosa.") in known for name in names):
        raise InputError(f"rewrite: expected some of the ops {', '.join(known)}, found {list(names)}")
    matched = {f"tosa.{name.removeprefix('tosa.')}" for name in names}

    def decorate(replacer: Replacer) -> Callable[[ir.Module], None]:
        @wraps(replacer)
        def run(module: ir.Module) -> None:
            _rewrite_all(module, matched, replacer, f"the rewrite {run.__name__}")

        return run

    return decorate


def _rewrite_all(module: ir.Module, matched: set[str], replacer: Replacer, label: str) -> None:
    """Replaced ops are erased at the end, so none goes while it is listed."""
    found = f"stage {stage_of(module)}" if isinstance(module, ir.Module) else type(module).__name__
    if found != "stage tosa":
        raise InputError(f"{label} expected a module at stage tosa, as it is after tfl-to-tosa, found {found}")
    known = violations(module)
    with module.context:
        for op in [op for op in walk(module.operation) if op.name in matched]:
            place = f"{op.name} of {layer_of(op) or 'no layer'}"
            try:
                _replace(op, replacer)
            except Error as error:
                kind = LimitError if isinstance(error, LimitError) else ModelError
                raise kind(f"{label}, at {place}: {error}") from error
            except Exception as error:
                error.add_note(f"in {label}, at {place}")
                raise
        for function in functions(module).values():
            for block in function.regions[0].blocks:
                erase_unused(block)
    for layer, reason in violations(module):
        if (layer, reason) not in known:
            raise ModelError(f"{label}, at {layer or 'no layer'}: expected valid TOSA, found that {reason}")


def _replace(op: ir.Operation, replacer: Replacer) -> None:
    """The new ops are built in a draft, so that a function which gives up or fails leaves nothing behind."""
    readers = [[(use.owner, use.operand_number) for use in result.uses] for result in op.results]
    with op.location, ir.InsertionPoint.after(op):
        draft = create("tosa.cond_if", (), (), 1)
        try:
            with ir.InsertionPoint(draft.regions[0].blocks.append()):
                values = _built(op, replacer)
            if values is None:
                return
            for uses, value in zip(readers, values, strict=True):
                for reader, position in uses:
                    reader.operands[position] = value
            for new in operations(body(draft)):
                new.move_before(draft)
        finally:
            draft.erase()


def _built(op: ir.Operation, replacer: Replacer) -> list[ir.Value] | None:
    with lending():
        returned = replacer(Op(op))
        if returned is None:
            return None
        results = taken_back(returned, len(op.results))
    for old, new in zip(map(tosa.wrap, op.results), results, strict=True):
        expected, found = (f"{x.element}{list(x.shape)}" for x in (old, new))
        require(found == expected, f"expected a result of type {expected}, found {found}")
    return [result.use() for result in results]
