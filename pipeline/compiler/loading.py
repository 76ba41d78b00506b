"""From a source to a verified module in a context of its own."""

from mlir import ir

from tosajit.dialects.errors import ModelError, UnsupportedError
from tosajit.dialects.limits import budget
from tosajit.dialects.modules import SAVED_STAGES, describe, new_context, stage_of
from tosajit.dialects.origins import target_of
from tosajit.dialects.verification import verify_stage

from ..foreign import accelerator_model
from ..formats.printing import is_abridged
from ..options import InputShapes
from ..sources import Source
from ..tflite import importer, reader
from ..tflite.records import Model, Subgraph


def load_module(
    source: Source, input_shapes: InputShapes | None = None, signature: str | None = None, *, lossless: bool = True
) -> ir.Module:
    """Unless `lossless`, a TFLite model gives only what it takes to compile the signature."""
    with source.blamed(), budget(len(source.content)):
        if source.kind == "tflite":
            needed = reader.read(source) if lossless else reader.read_reachable(source, signature)
            _refuse_accelerator_model(needed.subgraphs if isinstance(needed, Model) else needed)
            return importer.import_model(needed, input_shapes, signature)
        module = _parse(source, input_shapes or {})
        if stage_of(module) not in SAVED_STAGES:
            target_of(module)  # which refuses another release's
        verify_stage(module)
        return module


def as_tflite(source: Source) -> Source:
    """IR at stage `tfl` or `named` as the file that it stands for."""
    if source.kind == "tflite":
        return source
    from ..tflite.exporter import export

    module = load_module(source)
    with source.blamed():
        return export(module)


def _refuse_accelerator_model(graphs: list[Subgraph]) -> None:
    for node in (node for graph in graphs for node in graph.nodes if node.operator == "CUSTOM"):
        if found := accelerator_model(node.options["code"]):
            raise UnsupportedError(f"expected a model of TFLite operators, found {found}")


def _parse(source: Source, input_shapes: InputShapes) -> ir.Module:
    from ..formats import tosa_files
    from ..formats.probe import refuse_fatal
    from ..formats.producers import adopt

    content = bytes(source.content)
    if source.kind == "text" and is_abridged(content.decode()):
        raise ModelError("expected whole IR, found its constants elided: write it with `tosajit lower -o FILE`")
    if source.kind == "tosa":
        content = tosa_files.deserialize(content)
    if source.kind != "bytecode":
        content = tosa_files.without_draft_defaults(content)
    if input_shapes or not source.verified:
        refuse_fatal(content, input_shapes)
    try:
        module = ir.Module.parse(content, new_context())
    except ir.MLIRError as error:
        reasons = describe(error).replace('"-":', "line ")
        raise ModelError(f"expected valid MLIR, found an error at {reasons}") from None
    except (RuntimeError, UnicodeError):  # the bindings cannot decode a diagnostic that quotes such a name
        raise ModelError("expected valid MLIR, found a name in it that is not UTF-8") from None
    adopt(module, input_shapes)
    if source.kind == "tosa":
        tosa_files.restore(module)
    return module
