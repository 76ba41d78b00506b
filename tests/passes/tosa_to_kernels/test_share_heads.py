"""Grouped-query attention reads each head of keys and values once."""

import re

import numpy as np
import pytest
from models import Model
from reference import assert_matches

import tosajit

TOKENS = 37
DEPTH = 20


def attention(heads, group, queries, scale):
    m = Model()

    def repeated():
        x = m.add("TRANSPOSE", m.input((1, TOKENS, heads, DEPTH)), [0, 2, 1, 3])
        x = m.add("RESHAPE", x, [1, heads, 1, TOKENS, DEPTH])
        x = m.add("BROADCAST_TO", x, [1, heads, group, TOKENS, DEPTH])
        return m.add("RESHAPE", x, [1, heads * group, TOKENS, DEPTH])

    keys = m.add("MUL", repeated(), np.float32(scale))
    scores = m.add("BATCH_MATMUL", m.input((1, heads * group, queries, DEPTH)), keys, adj_y=True)
    return m.build(m.add("BATCH_MATMUL", m.add("SOFTMAX", scores, beta=1.0), repeated(), adj_y=False))


@pytest.mark.parametrize(("heads", "group"), [(3, 3), (2, 4), (1, 4), (2, 1)])
@pytest.mark.parametrize("queries", [1, 7])
@pytest.mark.parametrize("scale", [0.3, 1.5])
def test_nothing_is_as_large_as_the_broadcast(heads, group, queries, scale):
    content = attention(heads, group, queries, scale)
    assert_matches(content)
    sizes = re.findall(r'"kernel.alloc".*memref<(\d+)x', str(tosajit.lower(content, "kernels")))
    assert group == 1 or max(map(int, sizes)) < heads * group * TOKENS * DEPTH
