"""The child process: it runs LiteRT, tflite-micro or Arm's reference model for us. It imports nothing of tosajit."""

import sys
from collections.abc import Hashable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np


class Worker:
    def __init__(self) -> None:
        self._models: dict[Hashable, tuple[bytes, bool]] = {}
        self._interpreters: dict[Hashable, Any] = {}

    def run_tosa(self, flatbuffer: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        from tosa_tools import tosa_reference_model

        outputs, status = tosa_reference_model.run(flatbuffer, inputs)
        if status != tosa_reference_model.GraphStatus.TOSA_VALID:
            raise RuntimeError(status.name)
        return outputs

    def run_micro(self, content: bytes, arena_bytes: int, inputs: list[np.ndarray], outputs: int) -> list[np.ndarray]:
        from tflite_micro.python.tflite_micro import runtime

        interpreter = runtime.Interpreter.from_bytes(content, arena_size=arena_bytes)
        for index, array in enumerate(inputs):
            interpreter.set_input(array, index)
        interpreter.invoke()
        return [interpreter.get_output(index).copy() for index in range(outputs)]

    def litert_shapes(self, content: bytes) -> list[tuple[int, tuple[int, ...]]]:
        details = _interpreter(content, xnnpack=False).get_tensor_details()
        return [(detail["index"], tuple(detail["shape"].tolist())) for detail in details]

    def keep_litert(self, key: Hashable, content: bytes, xnnpack: bool) -> None:
        self._models[key] = content, xnnpack

    def run_litert(
        self, key: Hashable, inputs: list[np.ndarray], resume: bool, reset_tensors: bool
    ) -> list[np.ndarray] | None:
        """None until it has been given that model."""
        if key not in self._models:
            return None
        if not (resume and key in self._interpreters):
            self._interpreters[key] = _interpreter(*self._models[key])
        interpreter = self._interpreters[key]
        if reset_tensors:
            interpreter.reset_all_variables()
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
            interpreter.get_tensor(d["index"]) if d["shape"].all() else _empty(d)
            for d in interpreter.get_output_details()
        ]


def _empty(detail: dict[str, Any]) -> np.ndarray:
    return np.empty(detail["shape"], object if detail["dtype"] is np.bytes_ else detail["dtype"])


def _interpreter(content: bytes, xnnpack: bool) -> Any:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    resolver = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    return interpreter


def serve(parent: Connection) -> None:
    worker = Worker()
    while True:
        method, arguments = parent.recv()
        try:
            result, failure = getattr(worker, method)(*arguments), None
        except Exception as error:
            result, failure = None, " ".join(str(error).split()) or type(error).__name__
        parent.send((result, failure))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
