"""Expanding a sparse constant."""

import math
from typing import Any

import numpy as np
import tflite as schema

from tosajit.dialects.errors import ModelError
from tosajit.dialects.limits import spend

_INDEX_VECTORS = {1: schema.Int32Vector, 2: schema.Uint16Vector, 3: schema.Uint8Vector}


def densify(values: np.ndarray, shape: tuple[int, ...], sparsity: schema.SparsityParameters) -> np.ndarray:
    """The tensor is a tree with one level for each axis and each block axis. A level is dense or in CSR form."""
    order, blocked = _list(sparsity.TraversalOrderAsNumpy()), _list(sparsity.BlockMapAsNumpy())
    rank = len(shape)
    levels = [sparsity.DimMetadata(i) for i in range(min(sparsity.DimMetadataLength(), 2 * rank + 1))]
    if (
        sorted(order) != list(range(rank + len(blocked)))
        or len(levels) != len(order)
        or len(set(blocked) & set(range(rank))) != len(blocked)
    ):
        raise ModelError(f"its sparse traversal order {order} and block map {blocked} do not fit rank {rank}")

    sizes, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for i, axis in enumerate(blocked):
        block = levels[order.index(rank + i)].DenseSize()
        if block < 1 or sizes[axis] % block:
            raise ModelError(f"its sparse block size {block} does not divide {sizes[axis]}")
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis] //= block
        strides[axis] *= block

    offsets = np.zeros(1, np.int64)  # of each node of the current level, in the dense tensor
    for axis, level in zip(order, levels, strict=True):
        if level.Format() == schema.DimensionType.DENSE:
            spend("generated_bytes", 8 * len(offsets) * sizes[axis], "the places of a sparse constant's values")
            offsets = np.add.outer(offsets, np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        segments = _indices(level.ArraySegmentsType(), level.ArraySegments())
        indices = _indices(level.ArrayIndicesType(), level.ArrayIndices())
        counts = np.diff(segments)
        sound = len(counts) == len(offsets) and counts.sum() == len(indices)
        if (
            not sound
            or ((counts < 0) | (counts > sizes[axis])).any()
            or ((indices < 0) | (indices >= sizes[axis])).any()
        ):
            raise ModelError(f"its sparse segments and indices do not fit an axis of size {sizes[axis]}")
        offsets = offsets.repeat(counts) + indices * strides[axis]

    if len(offsets) != len(values):
        raise ModelError(f"expected {len(offsets)} sparse values, found {len(values)}")
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[offsets] = values
    return dense


def describe(sparsity: schema.SparsityParameters) -> dict[str, Any]:
    """The parameters as LiteRT reports them."""

    def level(stored: schema.DimensionMetadata) -> dict[str, Any]:
        if stored.Format() == schema.DimensionType.DENSE:
            return {"format": stored.Format(), "dense_size": stored.DenseSize()}
        return {
            "format": stored.Format(),
            "array_segments": _indices(stored.ArraySegmentsType(), stored.ArraySegments()).astype(np.int32),
            "array_indices": _indices(stored.ArrayIndicesType(), stored.ArrayIndices()).astype(np.int32),
        }

    lists = {"traversal_order": sparsity.TraversalOrderAsNumpy(), "block_map": sparsity.BlockMapAsNumpy()}
    levels = [level(sparsity.DimMetadata(i)) for i in range(sparsity.DimMetadataLength())]
    return {key: np.array(v) for key, v in lists.items() if isinstance(v, np.ndarray)} | {"dim_metadata": levels}


def _list(vector: np.ndarray | int) -> list[int]:
    spend("generated_bytes", 8 * np.size(vector), "a sparse constant's indices")
    return vector.tolist() if isinstance(vector, np.ndarray) else []


def _indices(kind: int, stored: schema.Int32Vector | None) -> np.ndarray:
    if kind not in _INDEX_VECTORS or stored is None:
        raise ModelError("a sparse axis has no segments or no indices")
    vector = _INDEX_VECTORS[kind]()
    vector.Init(stored.Bytes, stored.Pos)
    return np.array(_list(vector.ValuesAsNumpy()), np.int64)
