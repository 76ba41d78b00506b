"""Finding values in a sorted list."""

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .indexing import take
from .node import Node
from .operands import Operand, hold, store
from .registry import FLOAT, INTEGERS, MOVABLE, lowers


def _count_up_to(ordered: Tensor, x: Tensor) -> Tensor:
    """How many of the sorted values are not above each x: a binary search, which finds one bit of the count a step."""
    count = tosa.broadcast_to(tosa.constant(0, "i32"), x.shape)
    for bit in reversed(range(ordered.size.bit_length())):
        more = tosa.minimum(count + (1 << bit), ordered.size)
        count = tosa.select(x < take(ordered, 0, more - 1), count, more)
    return count


@lowers("BUCKETIZE", types=(*FLOAT, *INTEGERS))
def bucketize(node: Node, x: Operand) -> Tensor:
    """Integers are compared as float32. NaN falls in the last bucket."""
    boundaries = node.option("boundaries", np.empty(0, np.float32)).ravel()
    require((boundaries[1:] >= boundaries[:-1]).all(), "expected boundaries in ascending order, found another")
    return _count_up_to(tosa.constant(boundaries, "f32"), tosa.cast(x, "f32"))


@lowers("HASHTABLE_LOOKUP", types=MOVABLE, main=2, takes_pairs=True)
def hashtable_lookup(node: Node, wanted: Operand, keys: Operand, values: Operand) -> list[Tensor]:
    """The row of each wanted key, or zeros, and whether it was found. The keys are in ascending order."""
    require(wanted.dtype == keys.dtype == "int32", f"expected int32 keys, found {wanted.dtype} and {keys.dtype}")
    fits = wanted.rank == keys.rank == 1 and keys.size and values.shape[:1] == keys.shape
    require(fits, f"expected a row for each key, found {list(values.shape)} for {list(keys.shape)}")
    dtypes = [output.dtype for output in node.outputs]
    require(dtypes == [values.dtype, "uint8"], f"expected results of types {values.dtype} and uint8, found {dtypes}")
    row = tosa.maximum(_count_up_to(keys, wanted) - 1, 0)
    found = tosa.equal(take(keys, 0, row), wanted)
    by_row = tosa.reshape(found, (wanted.size, *[1] * (values.rank - 1)))
    return [tosa.select(by_row, take(values, 0, row), hold(np.zeros(()), values.format)), store(found, node.outputs[1])]
