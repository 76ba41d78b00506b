"""The classes and functions that scripts import from LiteRT."""

import ctypes
import enum
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from tosajit.dialects.errors import Error, ExecutionError, InputError
from tosajit.dialects.signature import Signature

from ..backends import HELD_BY_LITERT, USE_DELEGATE
from ..cache import mapped_source
from ..model import Runner
from ..options import checked_passes, checked_shapes, checked_threads
from ..request import DEFAULTS, refuse_unknown
from ..sources import Model, read_source
from .details import Details, node_details
from .model_file import ModelFile
from .tensors import Shape, Tensors


class OpResolverType(enum.Enum):
    """LiteRT's choice among its kernels. Ours give the results of `BUILTIN_REF`, whichever is asked for."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class LibraryError(Error, OSError):
    """A shared library cannot be loaded."""


def load_delegate(library: str, options: Mapping[str, object] | None = None) -> NoReturn:
    """Fail as LiteRT does on a machine without the accelerator, so that a script goes on with the CPU.

    That is with an `OSError` if the library is missing, and otherwise with a `ValueError`.
    """
    try:
        ctypes.CDLL(library)
    except OSError as error:
        raise LibraryError(str(error)) from None
    raise InputError(f"Failed to load delegate from {library}: the whole model runs as compiled code")


class Interpreter:
    """A drop-in for `ai_edge_litert.interpreter.Interpreter`, which also takes the options of `tosajit.compile`.

    `allocate_tensors` compiles, once for each set of input shapes. Like LiteRT's, it is for one thread at a time.
    The `experimental_` arguments that only tune LiteRT's kernels and delegates are ignored.
    """

    def __init__(
        self,
        model_path: "Model | None" = None,
        model_content: "Model | None" = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: object = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        **options: Any,
    ) -> None:
        if (model_path is None) == (model_content is None):
            found = "neither" if model_path is None else "both"
            raise InputError(f"expected model_path or model_content, found {found}")
        if experimental_delegates:
            raise InputError("experimental_delegates: expected none, since the whole model runs as compiled code")
        threads = checked_threads(options.pop("threads", 1 if num_threads is None else num_threads))
        shapes, key = checked_shapes(options.pop("input_shapes", None)), options.pop("signature", None)
        refuse_unknown("Interpreter", options.keys() - {"backends", *DEFAULTS.keys() - {"state"}})
        options |= {"threads": threads, "passes": checked_passes(options.get("passes"))}

        read = mapped_source if options.get("cache", True) else read_source
        source = read(model_content if model_path is None else model_path)
        file = ModelFile(source, experimental_preserve_all_tensors, options)
        self._subgraphs = [Tensors(file, index) for index in range(len(file.outlines))]
        self._signatures = {s.key: (s, tensors) for tensors in self._subgraphs for s in tensors.outline.signatures}
        self._main = self._subgraphs[0] if key is None else self._signature(key)[1]
        self._resources: dict[str, np.ndarray] = {}
        """Where each resource variable's latest value is."""
        self._call: Callable[[], int] | None = None
        """The main subgraph's entry point, for as long as it is allocated and was the last to run."""
        for name, shape in shapes.items():
            self._main.resize(self._main.outline.inputs[self._main.graph.position_of(name)], shape)

    def allocate_tensors(self) -> None:
        self._main.allocate()

    def invoke(self) -> None:
        if (call := self._call) is None:
            if not self._main.frame:
                raise ExecutionError("expected a call of allocate_tensors() before invoke(), and after each resize")
            call = self._call = self._enter(self._main, {}).call
        if status := call():
            raise self._main.allocate().failure(status)
        self._main.has_run = True

    def _enter(self, tensors: Tensors, shapes: dict[int, Shape]) -> Runner:
        """Make a subgraph ready to run with these input shapes, and hand it the resource variables."""
        self._call = None
        for index, shape in shapes.items():
            tensors.resize(index, shape)
        frame = tensors.allocate()
        for name, memory in tensors.resources.items():
            variable = name.removeprefix(HELD_BY_LITERT)
            if self._resources.keys() & {variable, HELD_BY_LITERT + variable} - {name}:
                raise ExecutionError(
                    f"both LiteRT and compiled code would hold the variable '{variable}': {USE_DELEGATE}"
                )
            latest = self._resources.get(name, memory)
            if latest.size != memory.size:
                raise ExecutionError(f"the variable '{name}' holds {latest.size} bytes, and now needs {memory.size}")
            memory[:], self._resources[name] = latest, memory
        return frame

    def reset_all_variables(self) -> None:
        """Reset the variable tensors. As in LiteRT, resource variables keep their values."""
        self._main.reset()

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        sizes = np.asarray(tensor_size)
        if sizes.ndim != 1 or sizes.dtype.kind not in "iuf" or (sizes.dtype.kind == "f" and (sizes % 1).any()):
            raise InputError(f"expected a shape as a list of integers, found {tensor_size!r}")
        self._call = None
        self._main.resize(input_index, tuple(map(int, sizes.tolist())), strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        self._main.set(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> np.ndarray:
        """The first read of an inner tensor compiles the model again, to keep it."""
        tensors = self._subgraph(subgraph_index)
        if tensors.recover(operator.index(tensor_index)):
            self._call = None
        return tensors.array(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], np.ndarray]:
        """A function that gives a view of the tensor's memory."""
        return lambda: self._main.view(tensor_index)

    def get_input_details(self) -> list[Details]:
        return list(map(self._main.details, self._main.outline.inputs))

    def get_output_details(self) -> list[Details]:
        return list(map(self._main.details, self._main.outline.outputs))

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        tensors = self._subgraph(subgraph_index)
        return list(map(tensors.details, range(len(tensors.graph.tensors))))

    def num_subgraphs(self) -> int:
        return len(self._subgraphs)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": sorted(dict(signature.inputs)), "outputs": sorted(dict(signature.outputs))}
            for key, (signature, _) in self._signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        if signature_key is None and len(self._signatures) == 1:
            (signature_key,) = self._signatures
        return SignatureRunner(*self._signature(signature_key), self._enter)

    # These four are private in LiteRT too, but scripts use them.

    def _get_ops_details(self) -> list[Details]:
        return list(map(self._get_op_details, range(len(self._main.graph.nodes))))

    def _get_op_details(self, op_index: int) -> Details:
        graph = self._main.graph
        if not 0 <= op_index < len(graph.nodes):
            raise InputError(f"expected a node index from 0 to {len(graph.nodes) - 1}, found {op_index}")
        return node_details(graph, graph.nodes[op_index], int(op_index))

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> Details:
        return self._subgraph(subgraph_index).details(int(tensor_index))

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        runners = {key: self.get_signature_runner(key) for key in self._signatures}
        return {key: {"inputs": runner._inputs, "outputs": runner._outputs} for key, runner in runners.items()}

    def _signature(self, key: str | None) -> tuple[Signature, Tensors]:
        if key is None or key not in self._signatures:
            raise InputError(f"expected one of the signatures {list(self._signatures)}, found {key!r}")
        return self._signatures[key]

    def _subgraph(self, index: int) -> Tensors:
        if not 0 <= index < len(self._subgraphs):
            raise InputError(f"expected a subgraph index from 0 to {len(self._subgraphs) - 1}, found {index}")
        return self._subgraphs[index] if index else self._main


class SignatureRunner:
    """Call it with arrays by name, of any shapes that the model allows, to get a dictionary of new arrays."""

    def __init__(
        self, signature: Signature, tensors: Tensors, enter: Callable[[Tensors, dict[int, Shape]], Runner]
    ) -> None:
        self._tensors, self._enter = tensors, enter
        self._subgraph_index = tensors.subgraph
        """Private in LiteRT too, but ai-edge-quantizer reads it."""
        self._inputs = {name: tensors.outline.inputs[position] for name, position in sorted(signature.inputs)}
        self._outputs = {name: tensors.outline.outputs[position] for name, position in sorted(signature.outputs)}

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, np.ndarray]:
        if inputs.keys() != self._inputs.keys():
            raise InputError(f"expected the inputs {list(self._inputs)}, found {list(inputs)}")
        frame = self._enter(self._tensors, {self._inputs[name]: np.shape(value) for name, value in inputs.items()})
        for name, value in inputs.items():
            self._tensors.set(self._inputs[name], value)
        frame.run()
        self._tensors.has_run = True
        return {name: self._tensors.array(index).copy() for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._tensors.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._tensors.details(index) for name, index in self._outputs.items()}
