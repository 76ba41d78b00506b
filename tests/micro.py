"""Comparing code that is compiled with `rounding="micro"` with tflite-micro's kernels."""

import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import Builder
from reference import assert_same, random

import tosajit


def with_shapes(content):
    """The model with every tensor's shape as LiteRT computes it, since tflite-micro computes none."""
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    shapes = {detail["index"]: detail["shape"] for detail in interpreter.get_tensor_details()}
    file = schema.ModelT.InitFromPackedBuf(content)
    for index, tensor in enumerate(file.subgraphs[0].tensors):
        tensor.shape = shapes.get(index, tensor.shape)
    builder = Builder()
    builder.Finish(file.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def micro(content):
    """The model as a function from inputs to outputs, which keeps its state between calls."""
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime", reason="it is built for x86-64 alone")
    interpreter = runtime.Interpreter.from_bytes(with_shapes(content), arena_size=1 << 22)
    outputs = schema.Model.GetRootAs(content).Subgraphs(0).OutputsLength()

    def call(*inputs):
        for index, value in enumerate(inputs):
            interpreter.set_input(value, index)
        interpreter.invoke()
        return [interpreter.get_output(index).copy() for index in range(outputs)]

    return call


def assert_matches_micro(content, *inputs, calls=1):
    """Run on `inputs` or on seeded ones, and compare. Returns the last outputs."""
    theirs, ours = micro(content), tosajit.compile(content, rounding="micro")
    for call in range(calls):
        values = inputs or [random(x.shape, x.dtype, seed=(call, i)) for i, x in enumerate(ours.inputs)]
        outputs = ours(*values)
        assert_same(outputs, theirs(*values))
    return outputs
