"""Comparing code that is compiled with `rounding="micro"` with tflite-micro's kernels."""

from importlib.util import find_spec

import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import Builder
from reference import assert_same, random

import tosajit

needs_micro = pytest.mark.skipif(not find_spec("tflite_micro"), reason="tflite-micro is built for x86-64 alone")


def micro(content, shapes):
    """One node as a function, which keeps its state between calls. tflite-micro must be told the results' shapes."""
    from tflite_micro.python.tflite_micro import runtime

    file, builder = schema.ModelT.InitFromPackedBuf(content), Builder()
    for index, shape in zip(file.subgraphs[0].outputs, shapes, strict=True):
        file.subgraphs[0].tensors[index].shape = list(shape)
    builder.Finish(file.Pack(builder), file_identifier=b"TFL3")
    interpreter = runtime.Interpreter.from_bytes(bytes(builder.Output()), arena_size=1 << 22)

    def call(*inputs):
        for index, value in enumerate(inputs):
            interpreter.set_input(value, index)
        interpreter.invoke()
        return [interpreter.get_output(index).copy() for index in range(len(shapes))]

    return call


def assert_matches_micro(content, *inputs, calls=1, rounding="micro"):
    """Run on `inputs` or on seeded ones, and compare."""
    ours = tosajit.compile(content, rounding=rounding)
    theirs = micro(content, [y.shape for y in ours.outputs])
    for call in range(calls):
        values = inputs or [random(x.shape, x.dtype, seed=(call, i)) for i, x in enumerate(ours.inputs)]
        assert_same(ours(*values), theirs(*values))
