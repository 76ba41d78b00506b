"""`tosajit run`."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.cells import cell_len, set_cell_size

from tosajit.dialects.errors import Error, InputError
from tosajit.dialects.signature import TensorInfo

from .. import api
from ..model import CompiledModel
from ..request import Settings
from ..sources import read_source
from ..tools.arrays import write_outputs
from ..tools.inputs import InputReader, files_in
from ..tools.progress import progress_bar
from .arguments import (
    Backends,
    Inputs,
    Mean,
    ModelPath,
    MoreInputs,
    Std,
    input_paths,
    parse_names,
    parse_scaling,
    protect,
)
from .labels import Labels, classes_of, find_labels, top_classes
from .output import printable, warnings_as_notes
from .settings import TO_RUN, takes

Results = Sequence[np.ndarray]


@takes(*TO_RUN, "time_passes")
def run(
    model: ModelPath,
    settings: Settings,
    more: MoreInputs = None,
    inputs: Inputs = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="OUT.npz", help="Save the outputs.")] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", readable=False, help="One class a line. By default, the model's own.")
    ] = None,
    top: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many of the best classes to list.")] = None,
    mean: Mean = None,
    std: Std = None,
    backends: Backends = None,
) -> None:
    """Compile a model, run it on its inputs or on each file in a folder, and print its outputs or its best classes."""
    paths = input_paths(inputs, more)
    folder = paths[0] if len(paths) == 1 and paths[0].is_dir() else None
    paths = files_in(folder) if folder else paths
    protect([model, *paths, *filter(None, [labels])], output)
    source = read_source(model)
    with warnings_as_notes():
        compiled = api.compile(source, backends=parse_names(backends) or ("jit",), **settings)
    reader = InputReader(source, compiled, *parse_scaling(mean, std))
    classes = find_labels(labels, source, compiled.outputs)
    if top and not classes:
        classes = {i: {} for i, info in enumerate(compiled.outputs) if classes_of(info)}
        if not classes:
            raise InputError(f"--top: expected an output of scores, found {', '.join(map(str, compiled.outputs))}")

    if folder:
        _run_folder(compiled, reader, folder, paths, output, lambda r: _summary(compiled.outputs, r, classes, top or 1))
        return
    results = compiled(*reader.read(paths))
    if output:
        write_outputs(output, [info.name for info in compiled.outputs], results)
    for i, (info, values) in enumerate(zip(compiled.outputs, results, strict=True)):
        if i not in classes or len(results) > 1:
            print(f"{printable(info.name)}: {values.dtype}{list(values.shape)}")
        if i in classes:
            best = [(n, printable(label), score) for n, label, score in top_classes(values, info, classes[i], top or 5)]
            width = max(cell_len(label) for _, label, _ in best)
            print("\n".join(f"{set_cell_size(label, width)}  {score:8.4f}  #{number}" for number, label, score in best))
        else:
            print(np.array2string(values, threshold=100, max_line_width=120))


def _summary(infos: Sequence[TensorInfo], results: Results, classes: dict[int, Labels], top: int) -> str:
    if not classes:
        return " ".join(" ".join(np.array2string(values.ravel(), threshold=12).split()) for values in results)
    best = (entry for i, labels in classes.items() for entry in top_classes(results[i], infos[i], labels, top))
    return "; ".join(f"{label} {score:.4f}" for _, label, score in best)


def _run_folder(
    model: CompiledModel,
    reader: InputReader,
    folder: Path,
    paths: Sequence[Path],
    output: Path | None,
    summary: Callable[[Results], str],
) -> None:
    """Each file is a run of its own. One that fails is named, and does not cost the others their results."""
    names = []
    kept = []
    with progress_bar() as bar:
        for path in bar.track(paths, description="Running"):
            try:
                model.reset()
                results = model(*reader.read([path]))
            except Error as error:
                print(printable(f"error: {path}: {str(error).removeprefix(f'{path}: ')}"), file=sys.stderr)
                continue
            names.append(path.relative_to(folder).as_posix())
            print(printable(f"{names[-1]}: {summary(results)}"))
            if output:
                kept.append(results)
    if output and kept:
        if len({tuple(values.shape for values in results) for results in kept}) > 1:
            raise InputError(f"{output}: expected outputs of one shape for all files, found sizes that depend on data")
        stacked = [np.stack(column) for column in zip(*kept, strict=True)]
        write_outputs(output, [info.name for info in model.outputs], stacked, files=names)
    if len(names) < len(paths):
        raise InputError(f"{len(paths) - len(names)} of the {len(paths)} files in {folder} gave no result")
