"""The builder's one value type, and the one function through which every TOSA op is made."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from mlir import ir
from numpy.typing import ArrayLike

from ..attributes import NUMPY_TYPES, dense, element_of, element_type, to_attribute
from ..errors import UnsupportedError, require
from ..limits import limits, spend, spend_briefly
from ..locations import named
from ..memo import remembered
from ..modules import create
from .abridging import shared

DOMAIN = "tosajit"
"""The domain of our `tosa.custom` ops."""

WIDE = ("i64",)
"""Element types that TOSA 1.0 lacks. An op on them becomes a `tosa.custom` with the standard op's name and meaning."""

_FOLD_GROWTH = 1 << 16  # folding may add this many elements to what the file held; a larger result is computed
_folds_everything = ContextVar("folds_everything", default=False)

LOAN: ContextVar[object] = ContextVar("loan", default=None)
"""While a user's function builds, what stands for that one call."""

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Tensor:
    """An SSA value or a constant, with a static shape. Operators broadcast as in NumPy and take Python numbers."""

    shape: Shape
    element: str
    """`i1`, `i8`, `i16`, `i32`, `i48`, `i64` or `f32`."""
    value: ir.Value | None = field(default=None, repr=False)
    data: np.ndarray | None = None
    """The values, when they are known. A constant becomes an op only where a computed op uses it."""
    layer: str | None = None
    """The name of a constant."""
    narrow: Tensor | None = field(default=None, repr=False)
    """For an `i64`: an `i32` with the same values, which keeps indices in standard TOSA."""
    loan: object = field(default_factory=LOAN.get, repr=False)
    """The call of a user's function in which it was made. Outside that call its value may have been freed."""

    __array_ufunc__ = None  # so that `array * tensor` comes here

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.element[0] == "f"

    @property
    def type(self) -> ir.Type:
        return tensor_type(self.shape, self.element)

    @cached_property
    def _attribute(self) -> ir.Attribute:
        assert self.data is not None
        spend_briefly(self.data.nbytes, what := f"a constant of shape {list(self.shape)}")
        spend("generated_bytes", self.data.nbytes, what, once=(attribute := dense(self.data, self.element)))
        return attribute

    def require_current(self) -> None:
        is_current = self.value is None or self.loan is LOAN.get()
        require(is_current, "expected a tensor of this call, found one that was kept from another")

    def use(self) -> ir.Value:
        """The SSA value. A constant is emitted at each use, so it is always in the region that reads it."""
        self.require_current()
        if self.value is not None:
            return self.value
        if self.loan is not LOAN.get():  # its attribute may belong to another context
            return replace(self, loan=LOAN.get()).use()
        if self.size != 1 or self.data is None or self.layer:
            return self._emitted()
        if self.is_float and not self.data.item():  # it stays in memory, where sharing it would change kernels
            return self._emitted()
        return shared((self.element, self.shape, self.data.tobytes()), self._emitted)

    def _emitted(self) -> ir.Value:
        with named(self.layer) if self.layer else ir.Location.current:
            if not self.size:  # TOSA has no empty tensors, but a model may return one
                return create("tensor.empty", (), [self.type]).result
            if self.element in WIDE:
                assert self.data is not None
                words = constant(np.ascontiguousarray(self.data).reshape(-1).view(np.int32))
                return custom("const", [words], [(self.shape, self.element)])[0].use()
            return create("tosa.const", (), [self.type], values=self._attribute).result

    def __bool__(self) -> bool:
        """Our own code asks whether a tensor is present. A user more likely asks about its values."""
        require(self.loan is None, "a tensor has no truth value: use tosa.select, or `is None` for an absent input")
        return True

    def __add__(self, other: Value) -> Tensor:
        return OPERATORS["add"](self, other)

    def __sub__(self, other: Value) -> Tensor:
        return OPERATORS["sub"](self, other)

    def __rsub__(self, other: Value) -> Tensor:
        return OPERATORS["sub"](other, self)

    def __mul__(self, other: Value) -> Tensor:
        return OPERATORS["mul"](self, other)

    def __truediv__(self, other: Value) -> Tensor:
        return OPERATORS["divide"](self, other)

    def __rtruediv__(self, other: Value) -> Tensor:
        return OPERATORS["divide"](other, self)

    def __neg__(self) -> Tensor:
        return OPERATORS["negate"](self)

    def __lshift__(self, other: Value) -> Tensor:
        return OPERATORS["shift_left"](self, other)

    def __rshift__(self, other: Value) -> Tensor:
        return OPERATORS["shift_right"](self, other)

    def __and__(self, other: Value) -> Tensor:
        return OPERATORS["bitwise"]("and", self, other)

    def __or__(self, other: Value) -> Tensor:
        return OPERATORS["bitwise"]("or", self, other)

    def __xor__(self, other: Value) -> Tensor:
        return OPERATORS["bitwise"]("xor", self, other)

    def __invert__(self) -> Tensor:
        return OPERATORS["invert"](self)

    def __gt__(self, other: Value) -> Tensor:
        return OPERATORS["compare"]("greater", self, other)

    def __ge__(self, other: Value) -> Tensor:
        return OPERATORS["compare"]("greater_equal", self, other)

    def __lt__(self, other: Value) -> Tensor:
        return OPERATORS["compare"]("greater", other, self)

    def __le__(self, other: Value) -> Tensor:
        return OPERATORS["compare"]("greater_equal", other, self)

    __radd__ = __add__
    __rmul__ = __mul__


Value = Tensor | np.ndarray | np.number | float | int
"""A tensor, or a constant that takes the element type of the tensor beside it."""


OPERATORS: dict[str, Callable[..., Tensor]] = {}
"""By name, the functions behind `Tensor`'s operators. `elementwise` defines them."""


@remembered
def tensor_type(shape: Shape, element: str) -> ir.Type:
    return ir.RankedTensorType.get(list(shape), element_type(element))


def constant(values: ArrayLike, element: str | None = None, layer: str | None = None) -> Tensor:
    array = np.asarray(values)
    element = element or element_of(array.dtype)
    with np.errstate(all="ignore"):
        return Tensor(array.shape, element, data=array.astype(NUMPY_TYPES[element], copy=False), layer=layer)


def exact_constant(values: ArrayLike, element: str) -> Tensor:
    """For a user's numbers, which must not wrap or lose their fractions."""
    array = np.array(values)
    require(array.dtype.kind in "biuf", f"expected a tensor or numbers, found {values!r:.60}")
    x = constant(array, element)
    require(x.is_float or np.array_equal(array, np.asarray(x.data)), f"{element} cannot hold {values!r:.60}")
    return x


def arange(count: int) -> Tensor:
    spend("generated_bytes", 4 * count, f"a list of {count:,} indices")
    return constant(np.arange(count, dtype=np.int32))


def wrap(value: ir.Value) -> Tensor:
    return Tensor(tuple(value.type.shape), str(value.type.element_type), value)


def i32(value: int) -> ir.Attribute:
    return ir.IntegerAttr.get(element_type("i32"), value)


@remembered
def enumerator(kind: str, name: str) -> ir.Attribute:
    return ir.Attribute.parse(f"#tosa.{kind}<{name}>")


def shape_value(sizes: Sequence[int]) -> ir.Value:
    def emitted() -> ir.Value:
        values = dense(np.array(sizes, np.int64), "index")
        return create("tosa.const_shape", (), [ir.Type.parse(f"!tosa.shape<{len(sizes)}>")], values=values).result

    return shared(tuple(sizes), emitted)


@contextmanager
def folding_everything() -> Iterator[None]:
    """Inside, an op on constants gives a constant, however large."""
    token = _folds_everything.set(True)
    try:
        yield
    finally:
        _folds_everything.reset(token)


def _is_worth_folding(size: int, operands: Sequence[Tensor]) -> bool:
    return _folds_everything.get() or size <= sum(operand.size for operand in operands) + _FOLD_GROWTH


def emit(
    name: str,
    operands: Sequence[Tensor | Shape],
    shape: Sequence[int],
    element: str,
    fold: Callable[..., ArrayLike] | None = None,
    /,
    **attributes: Any,
) -> Tensor:
    """Make `tosa.<name>`, or compute it with `fold` when every tensor is known. A tuple is a `!tosa.shape` operand."""
    shape = tuple(map(int, shape))
    size = math.prod(shape)
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    # A byte for each element: wide sums stay in registers, and what is stored is checked again when memory is planned.
    limits.check("tensor_bytes", size, f"the size of a tensor of shape {list(shape)}")
    spend("generated_ops", 1, f"another {name.upper()}")
    if not size:
        limits.check("tensor_bytes", math.prod(n or 1 for n in shape), f"the extent of the empty shape {list(shape)}")
        return constant(np.empty(shape, np.int8), element)
    if fold and all(t.data is not None for t in tensors) and _is_worth_folding(size, tensors):
        spend_briefly(size * NUMPY_TYPES[element].itemsize, f"a constant of shape {list(shape)}")
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(fold(*(t.data for t in tensors))).reshape(shape)
        except TypeError:
            raise UnsupportedError(f"{name} cannot take {' and '.join(t.element for t in tensors)}") from None
        return constant(values, element, next((t.layer for t in tensors if t.layer), None))
    if element in WIDE or any(t.element in WIDE for t in tensors):
        shapes = tuple(i for i, operand in enumerate(operands) if not isinstance(operand, Tensor))
        inputs = [operand if isinstance(operand, Tensor) else constant((0, *operand), "i32") for operand in operands]
        return custom(name, inputs, [(shape, element)], shapes=shapes or None, **attributes)[0]
    values_in = [operand.use() if isinstance(operand, Tensor) else shape_value(operand) for operand in operands]
    op = create(f"tosa.{name}", values_in, [tensor_type(shape, element)], **attributes)
    try:
        op.verify()
    except ir.MLIRError as error:
        op.erase()
        raise UnsupportedError(error.error_diagnostics[0].message) from None
    return Tensor(shape, element, op.result)


def custom(
    name: str, operands: Sequence[Tensor], results: Sequence[tuple[Shape, str]], /, **attributes: Any
) -> list[Tensor]:
    """A `tosa.custom` in our domain. Its attributes travel as the text of a dictionary attribute."""
    op = create(
        "tosa.custom",
        [operand.use() for operand in operands],
        [tensor_type(*result) for result in results],
        operator_name=name,
        domain_name=DOMAIN,
        implementation_attrs=str(to_attribute(attributes)),
    )
    return [wrap(result) for result in op.results]
