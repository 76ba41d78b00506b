"""The module that `build --python` writes: template.py, with a description of one model."""

import json
import keyword
import sys
from importlib import resources
from pathlib import Path
from typing import Any

from tosajit.dialects.errors import InputError
from tosajit.dialects.signature import TensorInfo

from ..llvm.standalone import POOL_BYTES, SEAT_BYTES
from ..native.threads import MOST_THREADS
from ..program import Program
from ..recipe import Recipe
from ..tflite import reader

_MARK = "# Made by tosajit."


def require_free(folder: Path, name: str) -> None:
    """The module must hide no other, and replace none but one of its kind."""
    if keyword.iskeyword(name) or name in (*sys.stdlib_module_names, "numpy"):
        raise InputError(f"name: expected one that Python can import and does not use itself, found {name!r}")
    path = folder / f"{name}.py"
    try:
        is_foreign = path.is_file() and not path.read_bytes().startswith(_MARK.encode())
    except OSError as error:
        raise InputError(f"cannot write '{path}': {error.strerror}") from None
    if is_foreign:
        raise InputError(f"'{path}' exists, and tosajit did not write it: choose another name or folder")


def text(program: Program, recipe: Recipe, library: str, threads: int) -> str:
    inputs, outputs = _indices(program, recipe)
    description = {
        "name": recipe.options.exported,
        "library": library,
        "target": program.target.triple,
        "cpu": program.target.cpu,
        "digest": program.digest().hex(),
        "source_sha256": recipe.source.digest,
        "threads": threads,
        "most_threads": MOST_THREADS,
        "arena_bytes": [program.exported_arena_bytes(0), program.scratch_bytes],
        "pool_bytes": [POOL_BYTES, SEAT_BYTES],
        "resources": [[each.offset, each.size] for each in program.variables if ":" in each.name],
        "inputs": list(map(_tensor, inputs, program.inputs)),
        "outputs": list(map(_tensor, outputs, program.outputs)),
        "signatures": {each.key: [dict(each.inputs), dict(each.outputs)] for each in program.signatures},
        "faults": {
            number: f"{step.blamed}: {step.fault}" for number, step in enumerate(program.steps, 1) if step.fault
        },
    }
    # JSON escapes the quotes and the control characters in a name, so none can end the template's raw string.
    lines = ",\n".join(f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in description.items())
    template = resources.files(__package__).joinpath("template.py").read_text()
    return f"{_MARK} The next build replaces this file.\n" + template.replace('r"""{}"""', f'r"""{{\n{lines}\n}}"""')


def _indices(program: Program, recipe: Recipe) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The tensors' indices in the TFLite file, which scripts may have spelled out. Without one, their positions."""
    counts = len(program.inputs), len(program.outputs)
    if recipe.source.kind == "tflite":
        model = reader.read(recipe.source, lossless=False)
        graph = model.subgraphs[model.entry(recipe.options.signature)]
        if (len(graph.inputs), len(graph.outputs)) == counts:  # a user's pass may have changed them
            return graph.inputs, graph.outputs
    return tuple(range(counts[0])), tuple(range(counts[0], sum(counts)))


def _tensor(index: int, info: TensorInfo) -> dict[str, Any]:
    q = info.quantization
    return {
        "name": info.name,
        "index": index,
        "shape": info.shape,
        "dtype": info.dtype.name,
        "scales": q.scales if q else (),
        "zero_points": q.zero_points if q else (),
        "axis": q.axis if q else 0,
    }
