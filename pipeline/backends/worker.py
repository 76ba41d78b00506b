"""The child process: it answers requests to run LiteRT or Arm's reference model. It imports nothing of tosajit."""

import copy
import sys
from collections.abc import Sequence
from functools import cached_property
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

Shapes = Sequence[tuple[int, ...]]


class Worker:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._interpreters: dict[tuple[Any, ...], Any] = {}

    def run_tosa(self, flatbuffer: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        from tosa_tools import tosa_reference_model

        outputs, status = tosa_reference_model.run(flatbuffer, inputs)
        if status != tosa_reference_model.GraphStatus.TOSA_VALID:
            raise RuntimeError(status.name)
        return outputs

    def litert_shapes(self, excerpt: tuple[Any, ...], shapes: Shapes) -> dict[int, tuple[int, ...]]:
        details = self._interpreter(shapes, *excerpt).get_tensor_details()
        return {detail["index"]: tuple(detail["shape"].tolist()) for detail in details}

    def run_litert(self, excerpt: tuple[Any, ...], inputs: list[np.ndarray], resume: bool) -> list[np.ndarray]:
        if not (resume and excerpt in self._interpreters):
            self._interpreters[excerpt] = self._interpreter([array.shape for array in inputs], *excerpt)
        interpreter = self._interpreters[excerpt]
        pairs = list(zip(interpreter.get_input_details(), inputs, strict=True))
        if resized := [(detail, array) for detail, array in pairs if tuple(detail["shape"]) != array.shape]:
            for detail, array in resized:
                interpreter.resize_tensor_input(detail["index"], array.shape)
            interpreter.allocate_tensors()
        for detail, array in pairs:
            if array.size:
                interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        return [
            interpreter.get_tensor(d["index"]) if d["shape"].all() else np.empty(d["shape"], d["dtype"])
            for d in interpreter.get_output_details()
        ]

    @cached_property
    def _model(self) -> Any:
        from ai_edge_litert import schema_py_generated as schema

        model = schema.ModelT.InitFromPackedBuf(self._content, 0)
        for buffer in model.buffers or ():
            if buffer.offset > 1:  # stored after the flatbuffer, where a repacked model does not have it
                buffer.data = np.frombuffer(self._content, np.uint8, buffer.size, buffer.offset)
                buffer.offset = buffer.size = 0
        model.signatureDefs = model.metadata = model.metadataBuffer = None
        return model

    def _interpreter(
        self,
        shapes: Shapes,
        subgraph: int,
        nodes: Sequence[int],
        inputs: Sequence[int],
        outputs: Sequence[int],
        xnnpack: bool,
    ) -> Any:
        import flatbuffers
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        model, graph = copy.copy(self._model), copy.copy(self._model.subgraphs[subgraph])
        graph.operators = [graph.operators[i] for i in nodes]
        graph.inputs, graph.outputs, graph.tensors = list(inputs), list(outputs), list(map(copy.copy, graph.tensors))
        for index, shape in zip(inputs, shapes, strict=True):
            graph.tensors[index].shape = list(shape)
        model.subgraphs = [graph, *model.subgraphs[1:]]
        _drop_unused(model)
        builder = flatbuffers.Builder(1024)
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        resolver = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_REF
        interpreter = Interpreter(model_content=bytes(builder.Output()), experimental_op_resolver_type=resolver)
        interpreter.allocate_tensors()
        return interpreter


def _drop_unused(model: Any) -> None:
    """Weights that subgraph 0 no longer reads take memory, and an opcode that LiteRT lacks stops it even unused."""
    graph, others = model.subgraphs[0], model.subgraphs[1:]
    read = {*graph.outputs, *(i for node in graph.operators if node.inputs is not None for i in node.inputs)}
    for index, tensor in enumerate(graph.tensors):
        if index not in read:
            tensor.buffer, tensor.sparsity = 0, None
    buffers = {tensor.buffer for each in model.subgraphs for tensor in each.tensors or ()}
    model.buffers = [buffer if i in buffers else type(buffer)() for i, buffer in enumerate(model.buffers or ())]
    codes = {node.opcodeIndex for each in (graph, *others) for node in each.operators or ()}
    model.operatorCodes = [code if i in codes else type(code)() for i, code in enumerate(model.operatorCodes or ())]


def serve(parent: Connection) -> None:
    worker = Worker(parent.recv())
    while True:
        method, arguments = parent.recv()
        try:
            result, failure = getattr(worker, method)(*arguments), None
        except Exception as error:
            result, failure = None, " ".join(str(error).split()) or type(error).__name__
        parent.send((result, failure))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
