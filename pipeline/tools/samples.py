"""The inputs of many runs, from arrays, batches, files and folders."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tosajit.dialects.errors import InputError
from tosajit.dialects.signature import TensorInfo

from ..host.files import AnyPath
from ..model import CompiledModel, checked_input
from ..sources import Source
from .inputs import InputReader, Scaling, files_in
from .progress import progress_bar
from .reals import is_quantized, to_stored
from .timing import sample_inputs

Inputs: TypeAlias = AnyPath | Iterable[Any] | None
Sample = list[np.ndarray]
"""An array for each input. That for a quantized one has either its stored type or real numbers in float32."""


class Samples(NamedTuple):
    """What a user gave to run a model on."""

    inputs: Inputs = None
    mean: Scaling = None
    std: Scaling = None

    def each(self, source: Source, model: CompiledModel) -> Iterator[Sample]:
        """A file in a folder that is no input gives a warning, and does not cost the others their results."""
        reader = InputReader(source, model, self.mean, self.std, real=True)
        groups = [sample_inputs(model.inputs)] if self.inputs is None else _groups(self.inputs, len(model.inputs))
        total = len(groups) if isinstance(groups, Sized) else None
        refusals: list[InputError] = []
        found = False
        with progress_bar(self.inputs is not None) as bar:
            task = bar.add_task("Comparing", total=total)
            for group in groups:
                try:
                    batch = _batch(group, model, reader)
                except InputError as error:
                    if not isinstance(group, _InFolder):
                        raise
                    refusals.append(error)
                    batch = []
                total = total and total + len(batch) - 1
                bar.update(task, total=total)
                for sample in batch:
                    found = True
                    yield sample
                    bar.advance(task)
        if not found:
            raise refusals[0] if refusals else InputError("inputs: expected at least one sample, found none")
        for refusal in refusals:
            warnings.warn(f"left out {refusal}", stacklevel=1)


def stored(sample: Sample, model: CompiledModel) -> Sample:
    return [to_stored(array, info) for array, info in zip(sample, model.inputs, strict=True)]


class _InFolder(tuple[Path]):
    """A file that the user did not name."""


def _groups(inputs: Any, count: int) -> Iterable[Any]:
    """Each group has something for all `count` inputs of the model."""
    if _is_path(inputs) or isinstance(inputs, Mapping) or (isinstance(inputs, np.ndarray) and count == 1):
        inputs = [inputs]
    if not isinstance(inputs, Iterable) or isinstance(inputs, bytes):
        raise InputError(f"inputs: expected arrays, files or a folder, found {type(inputs).__name__}")
    if not isinstance(inputs, Sequence | np.ndarray):
        return (group for item in inputs for group in _groups_in(item))
    if count != 1 and not any(_is_group(item) or _is_folder(item) for item in inputs):
        return [list(inputs)]
    return [group for item in inputs for group in _groups_in(item)]


def _groups_in(item: Any) -> list[Any]:
    if _is_folder(item):
        return [_InFolder([path]) for path in files_in(Path(item))]
    return [item if _is_group(item) else [item]]


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_folder(item: Any) -> bool:
    return _is_path(item) and os.path.isdir(item)  # noqa: PTH112 (`Path.is_dir` raises for a name that is too long)


def _is_group(item: object) -> bool:
    """A list of plain numbers is none: it is one array."""
    if isinstance(item, list | tuple):
        return any(_is_path(part) or getattr(part, "ndim", 0) > 0 for part in item)
    return isinstance(item, Mapping)


def _batch(group: Any, model: CompiledModel, reader: InputReader) -> list[Sample]:
    if isinstance(group, Mapping) or not (group and all(map(_is_path, group))):
        reader.require_pictures()
        given = model._in_order((), dict(group)) if isinstance(group, Mapping) else model._in_order(group, {})
        return _split(given, model)
    arrays = reader.read(list(map(Path, group)))
    try:
        return _split(arrays, model)
    except InputError as error:
        raise InputError(f"{', '.join(map(str, group))}: {error}") from None


def _split(arrays: Sequence[Any], model: CompiledModel) -> list[Sample]:
    columns = [_slices(array, info) for array, info in zip(arrays, model.inputs, strict=True)]
    if len(set(map(len, columns))) > 1:
        found = ", ".join(f"{len(columns[i])} for '{info.name}'" for i, info in enumerate(model.inputs))
        raise InputError(f"expected as many samples for each input, found {found}")
    return list(map(list, zip(*columns, strict=True))) if columns else [[]]


def _slices(given: Any, info: TensorInfo) -> list[np.ndarray]:
    """A batch has one more axis in front, or a multiple of the input's first size."""
    shape = tuple(getattr(given, "shape", ()))
    is_real = is_quantized(info) and getattr(given, "dtype", None) == np.float32
    expected = TensorInfo(info.name, info.shape, np.dtype(np.float32)) if is_real else info
    step = info.shape[0] if info.shape else 0
    if shape and shape[1:] == info.shape:
        slices = list(given)
    elif shape and step and shape[1:] == info.shape[1:] and shape[0] % step == 0:
        slices = [given[start : start + step] for start in range(0, shape[0], step)]
    else:
        slices = [given]
    return [checked_input(array, expected) for array in slices]
