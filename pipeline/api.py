"""The public functions. Each imports MLIR only when it has to compile."""

import os
from pathlib import Path
from typing import Any

from .options import Options
from .runtime import CompiledModel


def load(model: Any, *, input_shapes: Any = None, signature: str | None = None) -> Any:
    from mlir import ir

    from tosajit.dialects.modules import new_context, to_text

    from .tflite import importer, reader

    if isinstance(model, ir.Module):
        return ir.Module.parse(to_text(model), new_context())
    content = Path(model).read_bytes() if isinstance(model, str | os.PathLike) else model
    if reader.is_tflite(content):
        return importer.import_model(reader.read(content), input_shapes, signature)
    return ir.Module.parse(content, new_context())


def compile(
    model: Any,
    *,
    threads: int = 1,
    input_shapes: Any = None,
    signature: str | None = None,
    target: Any = None,
    opt_level: int = 2,
    cache: bool = True,
) -> CompiledModel:
    from . import stages

    options = Options(
        opt_level=opt_level, signature=signature, threaded=threads > 1, **({"target": target} if target else {})
    )
    return CompiledModel(stages.build(load(model, input_shapes=input_shapes, signature=signature), options), threads)


def lower(model: Any, to: str = "tosa") -> Any:
    from . import stages

    module = load(model)
    stages.advance(module, to, Options())
    return module


def check(model: Any) -> Any:
    from tosajit.passes.tfl_to_tosa import try_lowering

    return try_lowering(lower(model, "named"))[1]
