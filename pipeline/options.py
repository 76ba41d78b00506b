"""What a compilation depends on, beside the model, and the checks on what users pass for it."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast, get_args

from tosajit.dialects.custom_ops import CustomOp, Function
from tosajit.dialects.errors import InputError
from tosajit.dialects.options import Kernels, Options, PassLike, Tuning
from tosajit.dialects.records import RecordError, decode
from tosajit.dialects.target import Target

from .host.cpus import host
from .host.files import AnyPath

InputShapes = Mapping[Any, Sequence[int]]
"""Shapes by an input's name, its name in a signature, or its position."""

Schedules = Mapping[str, Mapping[str, Any]]
"""By layer name, the fields of `Tuning`."""

CustomOps = Mapping[str, Function]
"""By a custom operator's code or a built-in's name, a NumPy function or a lowering."""


@dataclass(frozen=True)
class Watch:
    """What a user wants to see of a compilation. It changes no result, but the cache cannot show it."""

    dump_dir: AnyPath | None = None
    dump_passes: bool = False
    time_passes: bool = False

    def __bool__(self) -> bool:
        return self.dump_dir is not None or self.time_passes


def checked_options(
    target: Target | None = None,
    opt_level: Any = 2,
    signature: Any = None,
    *,
    passes: Any = (),
    schedule: Any = None,
    custom_ops: Any = None,
    rounding: Any = "reference",
    **internal: Any,
) -> Options:
    if opt_level not in (0, 1, 2, 3):
        raise InputError(f"opt_level: expected 0, 1, 2 or 3, found {opt_level!r}")
    if not isinstance(signature, str | None):
        raise InputError(f"signature: expected a name, found {signature!r}")
    if not isinstance(rounding, str) or rounding not in get_args(Kernels):
        raise InputError(f"rounding: expected 'reference' or 'micro', found {rounding!r}")
    return Options(
        target or host(),
        opt_level,
        signature,
        passes=checked_passes(passes),
        schedule=_checked_schedule(schedule),
        custom_ops=checked_custom_ops(custom_ops),
        rounding=cast(Kernels, rounding),
        **internal,
    )


def checked_passes(passes: Any) -> tuple[PassLike, ...]:
    is_list = isinstance(passes, Iterable) and not isinstance(passes, str)
    listed = tuple(passes) if is_list else () if passes is None else (passes,)
    for each in listed:
        if not isinstance(each, str) and not callable(each):
            raise InputError(f"passes: expected names and functions, found {each!r}")
    return listed


def _checked_schedule(schedule: Any) -> tuple[tuple[str, Tuning], ...]:
    if not isinstance(schedule, Mapping | None):
        raise InputError(f"schedule: expected a dictionary by layer name, found {schedule!r}")
    tunings = []
    for layer, stated in (schedule or {}).items():
        if not isinstance(layer, str):
            raise InputError(f"schedule: expected a layer name such as 'Convolution2d:3', found {layer!r}")
        try:
            tunings.append((layer, decode(Tuning, stated)))
        except RecordError as error:
            raise InputError(f"the schedule of {layer}: {error}") from None
    return tuple(sorted(tunings, key=lambda pair: pair[0]))


def checked_custom_ops(custom_ops: Any) -> tuple[CustomOp, ...]:
    if not isinstance(custom_ops, Mapping | None):
        raise InputError(f"custom_ops: expected a dictionary of functions by operator, found {custom_ops!r}")
    given = custom_ops or {}
    for name, function in given.items():
        if not isinstance(name, str) or not callable(function):
            raise InputError(f"custom_ops: expected an operator's name and a function, found {name!r}: {function!r}")
    return tuple(CustomOp.of(name, given[name]) for name in sorted(given))


def checked_threads(threads: Any) -> int:
    if not hasattr(threads, "__index__") or threads < 1:
        raise InputError(f"threads: expected an integer of 1 or more, found {threads!r}")
    return operator.index(threads)


def checked_shapes(input_shapes: Any) -> dict[str | int, tuple[int, ...]]:
    """A copy made of plain strings and integers."""
    try:
        return {
            key if isinstance(key, str) else operator.index(key): tuple(map(operator.index, shape))
            for key, shape in ({} if input_shapes is None else input_shapes).items()
        }
    except (TypeError, AttributeError):
        expected = "a mapping from names or positions to lists of integers"
        raise InputError(f"input_shapes: expected {expected}, found {input_shapes!r}") from None
