"""A module as the content of a file, in each format that other tools read."""

import io
from pathlib import Path

from mlir import ir

from tosajit.dialects.errors import InputError
from tosajit.dialects.modules import stage_of, to_text
from tosajit.dialects.verification import verify_stage

from ..host.files import AnyPath

FORMATS = ("text", "generic", "bytecode", "tosa", "tflite")


def format_of(path: AnyPath) -> str:
    return {".tosa": "tosa", ".mlirbc": "bytecode", ".tflite": "tflite"}.get(Path(path).suffix.lower(), "text")


def encode(module: ir.Module, format: str) -> bytes:
    if format not in FORMATS:
        raise InputError(f"format: expected one of {', '.join(FORMATS)}, found {format!r}")
    if not isinstance(module, ir.Module):
        raise InputError(
            f"expected a Graph or an mlir.ir.Module, such as `lower` returns, found {type(module).__name__}"
        )
    verify_stage(module)
    if format == "bytecode":
        module.operation.write_bytecode(stream := io.BytesIO())
        return stream.getvalue()
    if format == "tflite":
        from ..tflite.exporter import export

        return bytes(export(module).content)
    if format == "tosa":
        from .tosa_files import serialize

        if (stage := stage_of(module)) != "tosa":
            raise InputError(f"a .tosa file holds stage tosa, found stage {stage}")
        return serialize(module)
    return to_text(module, generic=format == "generic").encode()
