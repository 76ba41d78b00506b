"""Small random graphs, in which producers are shared, fused and returned."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from layers import activation_type, layer_input, quantization, seeds, weighted
from models import Model
from reference import assert_matches

import tosajit
from tosajit.dialects.locations import layer_of
from tosajit.dialects.modules import walk
from tosajit.dialects.names import node_of


class Grower:
    """Each `grow_` method adds a node on an image of 2 dimensions and some channels, and returns another such image."""

    def __init__(self, format, seed):
        self.m, self.format, self.rng = Model(), format, np.random.default_rng(seed)
        self.images = [layer_input(self.m, (1, *self.rng.integers(2, 10, 3).tolist()), format, self.rng)]

    def choose(self, choices):
        return choices[self.rng.integers(len(choices))]

    def activation(self):
        return {"fused_activation_function": self.choose(["NONE", "RELU", "RELU6"])}

    def window(self, x, channels):
        stride = self.choose([1, 1, 2])
        shape = (1, *(-(-size // stride) for size in x.shape[1:3]), channels)
        return {"shape": shape, "stride_h": stride, "stride_w": stride, "padding": "SAME", **self.activation()}

    def grow_conv(self, x):
        channels, kernel = self.choose([3, 8, 17, x.shape[3]]), self.choose([1, 3])
        *operands, extra = weighted(self.m, x, self.format, (channels, kernel, kernel, x.shape[3]), 0, self.rng)
        return self.m.add("CONV_2D", x, *operands, **self.window(x, channels), **extra)

    def grow_depthwise(self, x):
        *operands, extra = weighted(self.m, x, self.format, (1, 3, 3, x.shape[3]), 3, self.rng)
        return self.m.add("DEPTHWISE_CONV_2D", x, *operands, depth_multiplier=1, **self.window(x, x.shape[3]), **extra)

    def grow_dense(self, x):
        *operands, extra = weighted(self.m, x, self.format, (x.shape[3],) * 2, 0, self.rng)
        return self.m.add("FULLY_CONNECTED", x, *operands, shape=x.shape, keep_num_dims=True, **extra)

    def grow_pool(self, x):
        operator = self.choose(["MAX_POOL_2D", "AVERAGE_POOL_2D"])
        return self.m.add(operator, x, filter_height=2, filter_width=3, **self.window(x, x.shape[3]))

    def grow_arithmetic(self, x):
        other = self.choose([y for y in self.images if broadcasts(y.shape, x.shape)])
        q = quantization(x.dtype, 6, self.rng)
        return self.m.add(self.choose(["ADD", "SUB", "MUL"]), x, other, shape=x.shape, q=q, **self.activation())

    def grow_mean(self, x):
        return self.m.add("MEAN", x, [1, 2], shape=(1, 1, 1, x.shape[3]), keep_dims=True)

    def grow_concatenation(self, x):
        other = self.choose([y for y in self.images if y.shape[:3] == x.shape[:3] and y.q == x.q])
        return self.m.add("CONCATENATION", x, other, shape=(*x.shape[:3], x.shape[3] + other.shape[3]), axis=3)

    def grow_pad(self, x):
        shape = (1, x.shape[1] + 1, x.shape[2] + 2, x.shape[3])
        return self.m.add("PAD", x, [[0, 0], [0, 1], [1, 1], [0, 0]], shape=shape)

    def grow_transpose(self, x):
        order = [0, *(1 + self.rng.permutation(3)).tolist()]
        return self.m.add("TRANSPOSE", x, order, shape=tuple(x.shape[axis] for axis in order))

    def grow_reshape(self, x):
        shape = (1, *self.rng.permutation(x.shape[1:]).tolist())
        return self.m.add("RESHAPE", x, list(shape), shape=shape)

    def grow_slice(self, x):
        shape = (1, *self.rng.integers(1, x.shape[1:], endpoint=True).tolist())
        return self.m.add("SLICE", x, np.subtract(x.shape, shape).tolist(), list(shape), shape=shape)

    def grow(self, count):
        kinds = [name for name in dir(self) if name.startswith("grow_")] + ["grow_conv", "grow_arithmetic"] * 2
        for _ in range(count):
            self.images.append(getattr(self, self.choose(kinds))(self.choose(self.images[-3:])))
        return [*(y for y in self.images[1:-1] if self.rng.random() < 0.3), self.images[-1]]


def broadcasts(small, large):
    return all(a in (1, b) for a, b in zip(small, large, strict=True))


formats = st.sampled_from(["float32", "int8_per_channel", "uint8", "int16_per_channel"])


@settings(max_examples=40)
@given(formats, st.integers(3, 12), seeds)
def test_a_graph_matches_the_reference_and_names_every_op(format, count, seed):
    grower = Grower(format, seed)
    content = grower.m.build(*grower.grow(count))
    assert [node.supported for node in tosajit.check(content)] == [True] * count
    assert {y.dtype.name for y in assert_matches(content)} == {activation_type(format)}
    module = tosajit.lower(tosajit.load(content), to="tosa")
    names = [layer_of(op) for op in walk(module.operation) if op.name.startswith("tosa.")]
    assert all(name and node_of(name)[1] < count for name in names)


FAULTS = {
    "custom": lambda m, x: m.add("CUSTOM:Mystery", x, shape=x.shape),
    "no stride": lambda m, x: m.add("MAX_POOL_2D", x, shape=x.shape, filter_height=1, filter_width=1),
    "wrong size": lambda m, x: m.add("RESHAPE", x, [int(np.prod(x.shape)) + 1], shape=x.shape),
    "size from data": lambda m, x: m.add("RESHAPE", x, m.input((4,), "int32"), shape=x.shape),
}


@given(formats, st.lists(st.sampled_from(list(FAULTS)), min_size=1, max_size=3), seeds)
def test_check_and_compile_refuse_the_same_nodes(format, faults, seed):
    grower, planted, results = Grower(format, seed), [], []
    for fault in faults:
        grower.grow(2)
        planted.append(len(grower.m.graph.operators))
        grower.images.append(FAULTS[fault](grower.m, grower.images[-1]))
        results.append(grower.images[-1])
    content = grower.m.build(*grower.grow(2), *results)
    with pytest.raises(tosajit.Error) as refusal:
        tosajit.compile(content)
    verdicts = tosajit.check(content)
    assert list(refusal.value.nodes) == [node for node in verdicts if not node.supported]
    unchecked = [i for i, fault in zip(planted[1:], faults[1:], strict=True) if "size" in fault]
    unchecked = [
        i for i in unchecked if verdicts[i].supported and verdicts[i].reason
    ]  # its size follows a refused node
    assert [node.index for node in refusal.value.nodes] == [i for i in planted if i not in unchecked]
