"""Sparse constants. Their layout is held as the dictionary that LiteRT reports."""

import math
from contextlib import suppress
from typing import Any

import flatbuffers
import numpy as np
import tflite as schema

from tosajit.dialects.errors import ModelError
from tosajit.dialects.limits import spend

from .tables import table, vector

Layout = dict[str, Any]

UNKNOWN_LAYOUT: Layout = {"dim_metadata": []}
"""For a constant that is to be sparse in any way."""

_INDEX_VECTORS = {1: schema.Int32Vector, 2: schema.Uint16Vector, 3: schema.Uint8Vector}


def densify(values: np.ndarray, shape: tuple[int, ...], layout: Layout) -> np.ndarray:
    offsets = _offsets(shape, layout)
    if len(offsets) != len(values):
        raise ModelError(f"expected {len(offsets)} sparse values, found {len(values)}")
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[offsets] = values
    return dense


def compress(dense: np.ndarray, layout: Layout) -> tuple[np.ndarray, Layout]:
    """The values to store, and their layout. Where the given one has no room for them, each row lists its own."""
    with suppress(ModelError):
        values = dense.ravel()[_offsets(dense.shape, layout)]
        if np.count_nonzero(values) >= np.count_nonzero(dense):
            return values, layout
    kept = dense.reshape(-1, dense.shape[-1]) != 0
    kept[0, 0] = True  # an empty buffer would be no constant
    levels = [{"format": schema.DimensionType.DENSE, "dense_size": size} for size in dense.shape[:-1]]
    segments = np.append(0, kept.sum(axis=1).cumsum())
    rows = {"format": schema.DimensionType.SPARSE_CSR, "array_segments": segments, "array_indices": kept.nonzero()[1]}
    return dense.ravel()[kept.ravel()], {"traversal_order": np.arange(dense.ndim), "dim_metadata": [*levels, rows]}


def _offsets(shape: tuple[int, ...], layout: Layout) -> np.ndarray:
    """The tensor is a tree with one level for each axis and each block axis. A level is dense or in CSR form."""
    order, blocked = _list(layout.get("traversal_order", 0)), _list(layout.get("block_map", 0))
    rank, levels = len(shape), layout["dim_metadata"]
    if (
        sorted(order) != list(range(rank + len(blocked)))
        or len(levels) != len(order)
        or len(set(blocked) & set(range(rank))) != len(blocked)
    ):
        raise ModelError(f"its sparse traversal order {order} and block map {blocked} do not fit rank {rank}")

    sizes, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for i, axis in enumerate(blocked):
        block = levels[order.index(rank + i)].get("dense_size", 0)
        if block < 1 or sizes[axis] % block:
            raise ModelError(f"its sparse block size {block} does not divide {sizes[axis]}")
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis] //= block
        strides[axis] *= block

    offsets = np.zeros(1, np.int64)  # of each node of the current level, in the dense tensor
    for axis, level in zip(order, levels, strict=True):
        if level["format"] == schema.DimensionType.DENSE:
            spend("generated_bytes", 8 * len(offsets) * sizes[axis], "the places of a sparse constant's values")
            offsets = np.add.outer(offsets, np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        segments, indices = (level[key].astype(np.int64) for key in ("array_segments", "array_indices"))
        counts = np.diff(segments)
        sound = len(counts) == len(offsets) and counts.sum() == len(indices)
        if (
            not sound
            or ((counts < 0) | (counts > sizes[axis])).any()
            or ((indices < 0) | (indices >= sizes[axis])).any()
        ):
            raise ModelError(f"its sparse segments and indices do not fit an axis of size {sizes[axis]}")
        offsets = offsets.repeat(counts) + indices * strides[axis]
    return offsets


def read_sparsity(sparsity: schema.SparsityParameters, rank: int) -> Layout:
    def level(stored: schema.DimensionMetadata) -> dict[str, Any]:
        if stored.Format() == schema.DimensionType.DENSE:
            return {"format": stored.Format(), "dense_size": stored.DenseSize()}
        return {
            "format": stored.Format(),
            "array_segments": _indices(stored.ArraySegmentsType(), stored.ArraySegments()).astype(np.int32),
            "array_indices": _indices(stored.ArrayIndicesType(), stored.ArrayIndices()).astype(np.int32),
        }

    lists = {"traversal_order": sparsity.TraversalOrderAsNumpy(), "block_map": sparsity.BlockMapAsNumpy()}
    levels = [level(sparsity.DimMetadata(i)) for i in range(min(sparsity.DimMetadataLength(), 2 * rank + 1))]
    return {key: np.array(v) for key, v in lists.items() if isinstance(v, np.ndarray)} | {"dim_metadata": levels}


def write_sparsity(builder: flatbuffers.Builder, layout: Layout) -> int:
    def indices(field: str, values: np.ndarray) -> dict[str, int]:
        largest = values.max(initial=0)
        kind, dtype = (3, "uint8") if largest < 1 << 8 else (2, "uint16") if largest < 1 << 16 else (1, "int32")
        return {f"{field}Type": kind, field: table(builder, _INDEX_VECTORS[kind].__name__, Values=values.astype(dtype))}

    def level(stated: dict[str, Any]) -> int:
        if stated["format"] == schema.DimensionType.DENSE:
            return table(builder, "DimensionMetadata", DenseSize=stated["dense_size"])
        lists = indices("ArraySegments", stated["array_segments"]) | indices("ArrayIndices", stated["array_indices"])
        return table(builder, "DimensionMetadata", Format=stated["format"], **lists)

    return table(
        builder,
        "SparsityParameters",
        TraversalOrder=vector(layout.get("traversal_order")),
        BlockMap=vector(layout.get("block_map")),
        DimMetadata=list(map(level, layout["dim_metadata"])),
    )


def _list(stored: np.ndarray | int) -> list[int]:
    spend("generated_bytes", 8 * np.size(stored), "a sparse constant's indices")
    return stored.tolist() if isinstance(stored, np.ndarray) else []


def _indices(kind: int, stored: schema.Int32Vector | None) -> np.ndarray:
    if kind not in _INDEX_VECTORS or stored is None:
        raise ModelError("a sparse axis has no segments or no indices")
    held = _INDEX_VECTORS[kind]()
    held.Init(stored.Bytes, stored.Pos)
    return np.array(_list(held.ValuesAsNumpy()), np.int64)
