"""Comparing compiled code with LiteRT's reference kernels."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tosajit


def litert(content, resolver=OpResolverType.BUILTIN_REF):
    """The model as a function from inputs to outputs, which keeps its state between calls."""
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()

    def call(*inputs):
        for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(detail["index"], value)
        interpreter.invoke()
        return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]

    return call


def resizing(interpreter):
    """The interpreter as a function, which resizes the inputs as it needs to."""

    def call(*inputs):
        indices = [detail["index"] for detail in interpreter.get_input_details()]
        for index, x in zip(indices, inputs, strict=True):
            interpreter.resize_tensor_input(index, x.shape)
        interpreter.allocate_tensors()
        for index, x in zip(indices, inputs, strict=True):
            interpreter.set_tensor(index, x)
        interpreter.invoke()
        outputs = [(d["shape"], interpreter.get_tensor(d["index"])) for d in interpreter.get_output_details()]
        assert all(tuple(shape) == y.shape for shape, y in outputs)
        return [y for _, y in outputs]

    return call


def random(shape, dtype="float32", seed=0):
    """Normal floats, integers of 8 and 16 bits over their whole range, and wider ones from -100 to 100."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.itemsize <= 2 else (-100, 100)
    return np.asarray(rng.integers(low, high, shape, endpoint=True), dtype)


def assert_same(got, want):
    """Integers exactly, and floats to 1e-4 of the largest finite magnitude."""
    assert [(y.shape, y.dtype) for y in got] == [(y.shape, y.dtype) for y in want]
    for ours, theirs in zip(got, want, strict=True):
        if theirs.dtype.kind in "fc":
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=1e-6)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * largest)
        else:
            np.testing.assert_array_equal(ours, theirs)


def assert_matches(content, *inputs, calls=1, **options):
    """Compile with `options`, run on `inputs` or on seeded ones, and compare. Returns the last outputs."""
    ours, theirs = tosajit.compile(content, **options), litert(content)
    for call in range(calls):
        values = inputs or [random(x.shape, x.dtype, seed=(call, i)) for i, x in enumerate(ours.inputs)]
        outputs = ours(*values)
        assert_same(outputs, theirs(*values))
    return outputs
