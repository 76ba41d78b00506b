"""A compiled model with the methods of LiteRT's `Interpreter`. It needs NumPy, and the library beside this file."""

from __future__ import annotations

import ctypes
import json
import operator
import os
import platform
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

_MODEL = json.loads(r"""{}""")
_FOLDER = Path(__file__).resolve().parent


class Interpreter:
    """For one thread at a time. The model is compiled in, so `model_path` and `model_content` are only checked."""

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        **options: object,
    ) -> None:
        for option in options:
            if not option.startswith("experimental_"):
                raise TypeError(f"Interpreter() got an unexpected keyword argument {option!r}")
        if experimental_delegates:
            raise ValueError("experimental_delegates: expected none, since the whole model runs as compiled code")
        if model_path is not None or model_content is not None:
            _require_same_model(model_path, model_content)
        threads = _MODEL["threads"] if num_threads is None else num_threads
        if not hasattr(threads, "__index__") or threads < 1:
            raise ValueError(f"num_threads: expected an integer of 1 or more, found {threads!r}")
        self._threads = min(operator.index(threads), _cores(), _MODEL["most_threads"])
        self._code = _Code()
        self._pool: _Pool | None = None
        self._arena = _memory(_MODEL["arena_bytes"], self._threads)
        self._code.init(self._arena.ctypes.data)

        inputs = {each["index"]: np.zeros(each["shape"], each["dtype"]) for each in _MODEL["inputs"]}
        self._inputs = [inputs[each["index"]] for each in _MODEL["inputs"]]
        self._outputs = [np.zeros(each["shape"], each["dtype"]) for each in _MODEL["outputs"]]
        self._tensors = {each["index"]: self._outputs[at] for at, each in enumerate(_MODEL["outputs"])} | inputs
        self._arguments = self._arena.ctypes.data, _pointers(self._inputs), _pointers(self._outputs)

    def allocate_tensors(self) -> None:
        """They are allocated from the start."""

    def invoke(self) -> None:
        if self._threads > 1 and (self._pool is None or self._pool.process != os.getpid()):
            self._pool = _Pool(self._code, self._threads)
        if status := self._code.run_on(self._pool and self._pool.address, *self._arguments):
            raise RuntimeError(_MODEL["faults"][str(status)])

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        _fill(self._tensor(tensor_index), value, f"tensor {tensor_index}")

    def get_tensor(self, tensor_index: int) -> np.ndarray:
        return self._tensor(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], np.ndarray]:
        """A function that gives a view of the tensor's memory."""
        return self._tensor(tensor_index).view

    def resize_tensor_input(self, input_index: int, tensor_size: Sequence[int], strict: bool = False) -> None:
        """Only to the shape that it has."""
        shape, asked = list(self._tensor(input_index).shape), np.asarray(tensor_size).tolist()
        if asked != shape:
            raise ValueError(f"tensor {input_index}: expected {shape}, found {asked}: build again with --shape")

    def reset_all_variables(self) -> None:
        """As in LiteRT, resource variables keep their values."""
        kept = {offset: self._arena[offset : offset + size].copy() for offset, size in _MODEL["resources"]}
        self._code.init(self._arena.ctypes.data)
        for offset, values in kept.items():
            self._arena[offset : offset + values.size] = values

    def get_input_details(self) -> list[dict[str, Any]]:
        return list(map(_details, _MODEL["inputs"]))

    def get_output_details(self) -> list[dict[str, Any]]:
        return list(map(_details, _MODEL["outputs"]))

    def get_tensor_details(self) -> list[dict[str, Any]]:
        """Of the inputs and the outputs. Compiled code keeps no others."""
        by_index = {each["index"]: each for each in _MODEL["inputs"] + _MODEL["outputs"]}
        return [_details(by_index[index]) for index in sorted(by_index)]

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        signatures = _MODEL["signatures"].items()
        return {key: {"inputs": sorted(inputs), "outputs": sorted(outputs)} for key, (inputs, outputs) in signatures}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        signatures = _MODEL["signatures"]
        if signature_key is None and len(signatures) == 1:
            (signature_key,) = signatures
        if signature_key not in signatures:
            raise ValueError(f"expected one of the built signatures {list(signatures)}, found {signature_key!r}")
        return SignatureRunner(self, *signatures[signature_key])

    def _tensor(self, index: int) -> np.ndarray:
        if index not in self._tensors:
            raise ValueError(f"expected the index of an input or an output, {sorted(self._tensors)}; found {index}")
        return self._tensors[index]


class SignatureRunner:
    """Call it with arrays by name, to get a dictionary of new arrays."""

    def __init__(self, interpreter: Interpreter, inputs: dict[str, int], outputs: dict[str, int]) -> None:
        self._interpreter = interpreter
        self._inputs = inputs
        self._outputs = outputs

    def __call__(self, /, **inputs: Any) -> dict[str, np.ndarray]:
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"expected the inputs {list(self._inputs)}, found {list(inputs)}")
        for name, value in inputs.items():
            _fill(self._interpreter._inputs[self._inputs[name]], value, f"input {name!r}")
        self._interpreter.invoke()
        return {name: self._interpreter._outputs[at].copy() for name, at in self._outputs.items()}

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return {name: _details(_MODEL["inputs"][at]) for name, at in self._inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return {name: _details(_MODEL["outputs"][at]) for name, at in self._outputs.items()}


class _Code:
    """The library's functions, once it is known to suit this machine and this file."""

    def __init__(self) -> None:
        path = _FOLDER / _MODEL["library"]
        built = f"{path} is for {_MODEL['target']}, CPU {_MODEL['cpu']}"
        try:
            self._library = ctypes.CDLL(str(path))
        except OSError as error:
            raise RuntimeError(f"{built}, and does not load on {platform.machine()}: {error}") from None
        digest = (ctypes.c_char * 32).in_dll(self._library, f"{_MODEL['name']}_digest")
        if digest.raw.hex() != _MODEL["digest"]:
            raise RuntimeError(f"{path}, as this process loaded it, is from another build than {__file__}")
        if feature := self._function("lacks", ctypes.c_char_p)():
            raise RuntimeError(f"{built}, and this CPU lacks {feature.decode()}: build again with an older --cpu")
        pointer = ctypes.c_void_p
        self.init = self._function("init", None, pointer)
        self.start = self._function("start", None, pointer, ctypes.c_int)
        self.run_on = self._function("run_on", ctypes.c_int, pointer, pointer, pointer, pointer)
        self.stop = self._function("stop", None, pointer)

    def _function(self, suffix: str, result: Any, *parameters: Any) -> Any:
        return ctypes.CFUNCTYPE(result, *parameters)((f"{_MODEL['name']}_{suffix}", self._library))


class _Pool:
    """Native threads, which end before their memory goes, even as Python exits. A forked child has none of them."""

    def __init__(self, code: _Code, threads: int) -> None:
        self._memory = _memory(_MODEL["pool_bytes"], threads)
        self._stop = code.stop
        self.address = self._memory.ctypes.data
        code.start(self.address, threads)
        self.process = os.getpid()

    def __del__(self, getpid: Callable[[], int] = os.getpid) -> None:
        if getattr(self, "process", None) == getpid():
            self._stop(self.address)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _memory(sizes: Sequence[int], threads: int, alignment: int = 128) -> np.ndarray:
    common, for_each_thread = sizes
    block = np.zeros(common + threads * for_each_thread + alignment, np.uint8)
    return block[-block.ctypes.data % alignment :]


def _pointers(arrays: Sequence[np.ndarray]) -> Any:
    return (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


def _fill(tensor: np.ndarray, value: Any, place: str) -> None:
    array = np.asarray(value)
    if array.shape != tensor.shape or array.dtype.newbyteorder("=") != tensor.dtype:
        expected, found = (f"{each.dtype.name}{list(each.shape)}" for each in (tensor, array))
        raise ValueError(f"{place}: expected {expected}, found {found}")
    tensor[...] = array


def _details(tensor: dict[str, Any]) -> dict[str, Any]:
    scales, zero_points = tensor["scales"], tensor["zero_points"]
    return {
        "name": tensor["name"],
        "index": tensor["index"],
        "shape": np.array(tensor["shape"], np.int32),
        "shape_signature": np.array(tensor["shape"], np.int32),
        "dtype": np.dtype(tensor["dtype"]).type,
        "quantization": (scales[0], zero_points[0]) if len(scales) == 1 else (0.0, 0),
        "quantization_parameters": {
            "scales": np.array(scales, np.float32),
            "zero_points": np.array(zero_points, np.int32),
            "quantized_dimension": tensor["axis"],
            "block_size": 0,
        },
        "sparsity_parameters": {},
    }


def _require_same_model(path: str | os.PathLike[str] | None, content: bytes | None) -> None:
    import hashlib  # which is slow to import

    advice = "leave it out, since the model is compiled in"
    try:
        content = Path(path).read_bytes() if path is not None else content or b""
    except OSError as error:
        raise ValueError(f"cannot read '{path}': {error.strerror}: {advice}") from None
    if hashlib.sha256(content).hexdigest() != _MODEL["source_sha256"]:
        raise ValueError(f"expected the model that {_MODEL['name']} was built from, found another: {advice}")
