"""Records to a `.tflite` flatbuffer."""

import copy
import hashlib
import io
import shutil
import zipfile
import zlib
from typing import Any

import flatbuffers
import numpy as np
import tflite as schema

from tosajit.dialects.errors import ModelError

from ..sources import Source
from . import newer, packing
from .options import write_options
from .records import Model, Node, Subgraph, Tensor
from .sparsity import compress, write_sparsity
from .tables import table, vector
from .versions import version_for

_ALIGNMENT = 16
_MOST_INLINE_BYTES = 15 << 27
"""A flatbuffer ends at 2 GiB, so the buffers of a larger model follow it."""


def write(model: Model) -> bytes:
    _require_whole(model.extras, "the model")
    arrays = {id(t.data): t.data for graph in model.subgraphs for t in graph.tensors if t.data is not None}
    if sum(array.nbytes for array in arrays.values()) <= _MOST_INLINE_BYTES:
        content = _Writer(None).file(model)
    else:
        length = len(_Writer(_ALIGNMENT).file(model))  # which does not depend on the offsets
        writer = _Writer(length + -length % _ALIGNMENT)
        content = b"".join([writer.file(model), bytes(-length % _ALIGNMENT), *writer.after])
    return _with_archive(content, model.archive) if model.archive else content


def as_source(model: Model) -> Source:
    """The file, with the indices of its nodes where they are not their positions."""
    indices = tuple(tuple(node.index for node in graph.nodes) for graph in model.subgraphs)
    is_plain = all(each == tuple(range(len(each))) for each in indices)
    return Source("tflite", write(model), node_indices=() if is_plain else indices)


class _Writer:
    def __init__(self, end: int | None) -> None:
        self.builder = flatbuffers.Builder()
        self.end = end
        """Where the next buffer goes, if they follow the flatbuffer."""
        self.after: list[bytes] = []
        self.buffers = [table(self.builder, "Buffer")]
        self.by_digest: dict[bytes, int] = {}
        self.codes: dict[tuple[int, str | None, int], int] = {}

    def file(self, model: Model) -> bytes:
        builder = self.builder
        subgraphs = [self.subgraph(graph) for graph in model.subgraphs]
        metadata = [table(builder, "Metadata", Name=name, Buffer=self.inline(data)) for name, data in model.metadata]
        unnamed = [self.buffer(data.tobytes()) for data in model.extras.get("metadata_buffers", ())]
        codes = [
            table(
                builder,
                "OperatorCode",
                DeprecatedBuiltinCode=min(number, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES),
                BuiltinCode=number,
                CustomCode=custom,
                Version=version,
            )
            for number, custom, version in self.codes
        ]
        root = table(
            builder,
            "Model",
            Version=3,
            OperatorCodes=codes,
            Subgraphs=subgraphs,
            Description=model.extras.get("description"),
            Buffers=self.buffers,
            MetadataBuffer=vector(unnamed),
            Metadata=metadata or None,
            SignatureDefs=self.signatures(model) or None,
        )
        builder.Finish(root, file_identifier=b"TFL3")
        return bytes(builder.Output())

    def signatures(self, model: Model) -> list[int]:
        def entries(pairs: tuple[tuple[str, int], ...], tensors: tuple[int, ...]) -> list[int]:
            return [table(self.builder, "TensorMap", Name=name, TensorIndex=tensors[at]) for name, at in pairs]

        order = {key: position for position, key in enumerate(model.extras.get("signature_order", ()))}
        found = [(s, index, graph) for index, graph in enumerate(model.subgraphs) for s in graph.signatures]
        return [
            table(
                self.builder,
                "SignatureDef",
                Inputs=entries(signature.inputs, graph.inputs),
                Outputs=entries(signature.outputs, graph.outputs),
                SignatureKey=signature.key,
                SubgraphIndex=index,
            )
            for signature, index, graph in sorted(found, key=lambda each: order.get(each[0].key, len(order)))
        ]

    def subgraph(self, graph: Subgraph) -> int:
        return table(
            self.builder,
            "SubGraph",
            Tensors=[self.tensor(tensor) for tensor in graph.tensors],
            Inputs=np.array(graph.inputs, np.int32),
            Outputs=np.array(graph.outputs, np.int32),
            Operators=[self.node(node, graph) for node in graph.nodes],
            Name=graph.extras.get("name"),
            DebugMetadataIndex=graph.extras.get("debug_metadata_index"),
        )

    def node(self, node: Node, graph: Subgraph) -> int:
        _require_whole(node.extras, str(node))
        number = node.options["code"] if node.operator == "UNKNOWN" else getattr(schema.BuiltinOperator, node.operator)
        custom = node.options["code"] if node.operator == "CUSTOM" else None
        code = number, custom, node.version or version_for(node, graph)
        return table(
            self.builder,
            "Operator",
            OpcodeIndex=self.codes.setdefault(code, len(self.codes)),
            Inputs=np.array(node.inputs, np.int32),
            Outputs=np.array(node.outputs, np.int32),
            Intermediates=vector(node.intermediates),
            MutatingVariableInputs=vector(node.extras.get("mutating_variable_inputs"), "bool"),
            DebugMetadataIndex=node.extras.get("debug_metadata_index"),
            **write_options(self.builder, node),
        )

    def tensor(self, tensor: Tensor) -> int:
        _require_whole(tensor.extras, f"tensor {tensor.name!r}")
        values, sparsity = tensor.data, None
        if values is not None and tensor.sparsity:
            values, layout = compress(values, tensor.sparsity)
            sparsity = write_sparsity(self.builder, layout)
        variants = [
            table(self.builder, "VariantSubType", Shape=vector(v["shape"]), Type=v["type"], HasRank=v["has_rank"])
            for v in tensor.extras.get("variants", ())
        ]
        return table(
            self.builder,
            "Tensor",
            Shape=np.array(tensor.shape, np.int32),
            Type=_type_number(tensor.dtype),
            Buffer=0 if values is None else self.buffer(_packed(values, tensor.dtype)),
            Name=tensor.name,
            Quantization=self.quantization(tensor),
            IsVariable=tensor.is_variable,
            Sparsity=sparsity,
            ShapeSignature=vector(tensor.shape_signature),
            HasRank=tensor.extras.get("has_rank"),
            VariantTensors=variants or None,
        )

    def quantization(self, tensor: Tensor) -> int:
        q, extras = tensor.quantization, tensor.extras
        has_axis = q and q.per_channel and len(tensor.shape) > 1
        return table(
            self.builder,
            "QuantizationParameters",
            Min=vector(extras.get("min"), "float32"),
            Max=vector(extras.get("max"), "float32"),
            Scale=vector(q.scales if q else None, "float32"),
            ZeroPoint=vector(q.zero_points if q else None, "int64"),
            DetailsType=newer.BLOCKWISE if "blocks" in extras else None,
            Details=newer.write_blocks(self.builder, extras["blocks"]) if "blocks" in extras else None,
            QuantizedDimension=q.axis if q and has_axis else extras.get("quantized_dimension"),
        )

    def buffer(self, data: bytes) -> int:
        """Equal constants share one."""
        digest = hashlib.sha256(data).digest()
        if digest not in self.by_digest:
            self.by_digest[digest] = self.inline(data) if self.end is None else self.outside(data, self.end)
        return self.by_digest[digest]

    def inline(self, data: bytes) -> int:
        self.builder.Prep(_ALIGNMENT, len(data))
        self.buffers.append(table(self.builder, "Buffer", Data=self.builder.CreateByteVector(data)))
        return len(self.buffers) - 1

    def outside(self, data: bytes, offset: int) -> int:
        padding = bytes(-len(data) % _ALIGNMENT)
        self.after += [data, padding]
        self.end = offset + len(data) + len(padding)
        self.buffers.append(table(self.builder, "Buffer", Offset=offset, Size=len(data)))
        return len(self.buffers) - 1


def _require_whole(extras: dict[str, Any], what: str) -> None:
    if "unread" in extras:
        raise ModelError(f"{what} cannot be written as TFLite, since {extras['unread']} would be lost")


def _type_number(dtype: str) -> int:
    numbers = vars(schema.TensorType) | {name.upper(): number for number, name in newer.TYPES.items()}
    return int(dtype[4:] if dtype.startswith("type") else numbers[dtype.upper()])


def _packed(values: np.ndarray, dtype: str) -> bytes:
    return (packing.pack(values, dtype) if dtype in packing.BITS else values).tobytes()


def _with_archive(content: bytes, archive: bytes) -> bytes:
    """A zip's offsets count from the start of the file, so its members are packed again."""
    stream = io.BytesIO(content)
    stream.seek(0, io.SEEK_END)
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(stream, "w") as new:
            for member in old.infolist():
                with old.open(member) as source, new.open(copy.copy(member), "w") as target:
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise ModelError(f"the files that are packed with the model are damaged: {error}") from None
    return stream.getvalue()
