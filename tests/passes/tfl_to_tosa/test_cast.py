import itertools

import numpy as np
import pytest
from one_node import DTYPES, EDGES, Input, check

TYPES = (*DTYPES, "uint16", "uint32", "float16")


def extremes(dtype):
    if dtype == "float16":
        return extremes("float32").clip(-65504, 65504).astype(dtype)
    if dtype == "float32":
        return np.append(EDGES, np.float32([0.99, -0.99, 127.5, 255.9, 256, -128.5, 32767.9, 2**31, -(2**31), 2**40]))
    values = np.int64([0, 1, -1, 127, 128, 255, 256, -129, 32768, 2**24 + 1, 2**31 - 1, 2**31, 2**32, -(2**53) - 1])
    return values.astype(dtype)


@pytest.mark.parametrize(("source", "target"), list(itertools.product(TYPES, TYPES)))
def test_cast(source, target):
    check("CAST", Input(extremes(source)), dtype=target)
