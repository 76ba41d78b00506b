"""LiteRT's `Interpreter`, on compiled code."""

from typing import Any

import numpy as np

from .api import compile
from .runtime import Frame, checked_input


class Interpreter:
    def __init__(
        self, model_path: Any = None, model_content: Any = None, num_threads: int | None = None, **options: Any
    ):
        self._model = model = compile(model_path or model_content, threads=num_threads or 1, **options)
        self._infos = model.inputs + model.outputs
        self._arrays = [np.zeros(info.shape, info.dtype) for info in self._infos]
        self._frame = Frame(model)
        self._frame.bind(self._arrays, ())
        self.invoke = self._frame.run

    def allocate_tensors(self) -> None:
        pass

    def _details(self) -> list[dict[str, Any]]:
        return [
            {"index": i, "name": t.name, "shape": np.array(t.shape, np.int32), "dtype": t.dtype.type}
            for i, t in enumerate(self._infos)
        ]

    def get_input_details(self) -> list[dict[str, Any]]:
        return self._details()[: len(self._model.inputs)]

    def get_output_details(self) -> list[dict[str, Any]]:
        return self._details()[len(self._model.inputs) :]

    def set_tensor(self, index: int, value: Any) -> None:
        self._arrays[index][...] = checked_input(value, self._infos[index])

    def get_tensor(self, index: int) -> np.ndarray:
        return self._arrays[index].copy()
