"""The forms of our `tosa.custom` ops: standard ops on `i64`, `bitcast`, and idioms. MLIR checks nothing in them."""

from collections.abc import Sequence
from typing import Any

from tosajit.dialects.errors import require
from tosajit.dialects.kernel import View

_BINARY = "add sub maximum minimum intdiv bitwise_and bitwise_or bitwise_xor logical_left_shift logical_right_shift"
_SCATTERS = "scatter_add scatter_mul scatter_maximum scatter_minimum scatter_replace"
_OTHERS = ("i1", "i8", "i16", "i32", "i48", "f32")
_NUMBERS = ("f32", "i32", "i64")

# The ops, the types of their operands and then of their result, and the attributes that they need.
_TABLE: list[tuple[str, list[str], dict[str, type]]] = [
    (_BINARY, ["i64 i64 i64"], {}),
    ("arithmetic_right_shift", ["i64 i64 i64"], {"round": bool}),
    ("mul", ["i64 i64 i8 i64"], {}),
    ("negate", ["i64 i64 i64 i64"], {}),
    ("abs bitwise_not identity", ["i64 i64"], {}),
    ("equal greater greater_equal", ["i64 i64 i1"], {}),
    ("select", ["i1 i64 i64 i64"], {}),
    ("cast", [form for other in _OTHERS for form in (f"{other} i64", f"i64 {other}")], {}),
    ("const", ["i32 i64"], {}),
    ("reshape tile", ["i64 shape i64"], {}),
    ("slice", ["i64 shape shape i64"], {}),
    ("pad", ["i64 shape i64 i64"], {}),
    ("transpose", ["i64 i64"], {"perms": tuple}),
    ("reverse reduce_sum reduce_product reduce_max reduce_min", ["i64 i64"], {"axis": int}),
    ("concat", [" ".join(["i64"] * (parts + 1)) for parts in range(1, 65)], {"axis": int}),
    ("gather", ["i64 i32 i64"], {}),
    ("scatter", ["i64 i32 i64 i64"], {}),
    ("bilinear", [f"f32{' i32 f32' * 4} f32"], {}),
    ("block_product", ["i8 i8 f32 f32"], {}),
    ("bitcast", ["f32 i32", "i32 f32"], {}),
    ("elu round sqrt", ["f32 f32"], {}),
    ("quantize", ["f32 f32 i32 i8", "f32 f32 i32 i16"], {}),
    ("word_table", ["i32 i8 i8 i8 i8 i32"], {}),
    ("divide", ["f32 f32 f32"], {}),
    ("running_sum", [f"{each} {each}" for each in _NUMBERS], {}),
    (_SCATTERS, [f"{each} i32 {each} {each}" for each in _NUMBERS], {}),
    ("top_k", [f"{each} i32" for each in _NUMBERS], {}),
]
FORMS = {name: (types, attributes) for names, types, attributes in _TABLE for name in names.split()}


def checked_attributes(
    name: str, stated: dict[str, Any], operands: Sequence[View | tuple[int, ...]], results: Sequence[View]
) -> dict[str, Any]:
    """The attributes that the op's form has, once its operands and results are seen to fit that form."""
    types, needed = FORMS[name]
    found = " ".join(value.element if isinstance(value, View) else "shape" for value in (*operands, *results))
    require(len(results) == 1 and found in types, f"expected '{name}' on types such as {types[0]}, found {found}")
    for key, kind in needed.items():
        require(type(stated.get(key)) is kind, f"expected '{name}' to have the attribute {key}, a {kind.__name__}")
    return {key: stated[key] for key in needed}
