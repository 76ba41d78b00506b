"""The names of a classifier's classes."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tosajit.dialects.errors import Error, InputError
from tosajit.dialects.signature import TensorInfo

from ..sources import Source, decode_text
from ..tools.arrays import read_bytes
from ..tools.reals import to_real
from .output import print_note

Labels = dict[int, str]

_NUMBERED = re.compile(r"(\d{1,9})(?:\s*[:,;]\s*|\s+)(.+)", re.ASCII)


def parse_labels(content: bytes, origin: str) -> Labels:
    """One label a line. If all lines start with rising numbers, from 0, as in `0 person` or `0:person`, those count."""
    try:
        text = decode_text(content)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    lines = [" ".join(line.split()) for line in text.rstrip().splitlines()]
    numbered = [(int(match[1]), match[2]) for match in map(_NUMBERED.fullmatch, lines) if match]
    numbers = [number for number, _ in numbered]
    if numbers[:1] == [0] and len(numbered) == sum(map(bool, lines)) and numbers == sorted(set(numbers)):
        return dict(numbered)
    return dict(enumerate(lines))


def classes_of(info: TensorInfo) -> int:
    """How many scores an output holds, if it is a single row of them, and otherwise 0."""
    size = math.prod(info.shape)
    return size if info.dtype.kind in "iuf" and size in info.shape else 0


def find_labels(path: Path | None, source: Source, outputs: Sequence[TensorInfo]) -> dict[int, Labels]:
    """The labels for each output that has as many scores, by position: those in the file, else the packed ones."""

    def fitting(labels: Labels) -> list[int]:
        return [i for i, info in enumerate(outputs) if labels and classes_of(info) == max(labels) + 1]

    if path:
        labels = parse_labels(read_bytes(path), str(path))
        if not fitting(labels):
            found = f"{max(labels, default=-1) + 1} labels and the outputs {', '.join(map(str, outputs))}"
            raise InputError(f"{path}: expected one label a line for each score of an output, found {found}")
        return dict.fromkeys(fitting(labels), labels)
    if source.kind != "tflite":
        return {}
    from ..tflite.metadata import label_files

    packed: dict[int, Labels] = {}
    try:
        for position, name, content in label_files(source.content):
            labels = parse_labels(content, f"{name} in the model")
            packed = {i: labels for i in fitting(labels) if position in (i, None)} | packed
    except Error as error:  # the model itself still runs
        print_note(str(error))
    return packed


def top_classes(scores: np.ndarray, info: TensorInfo, labels: Labels, count: int) -> list[tuple[int, str, float]]:
    """The index, the label and the real score of the best."""
    real = to_real(scores, info).ravel().astype(np.float64)
    return [
        (int(i), labels.get(int(i), f"class {i}"), float(real[i])) for i in np.argsort(-real, kind="stable")[:count]
    ]
