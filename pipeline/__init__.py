"""tosajit compiles TFLite models to vector code, bit-exact with LiteRT's reference kernels.

The names in `__all__` are the public interface, which docs/reference.md describes. Submodules may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .api import build, check, compare, compile, default_passes, load, lower, profile, report, run_passes, save
from .delegate import Delegate
from .dialects.custom_ops import CustomNode
from .dialects.errors import Error, NodeSupport
from .dialects.limits import limits
from .dialects.signature import Quantization, TensorInfo
from .host import mlir_libraries
from .interpreter import Interpreter, OpResolverType, load_delegate
from .model import CompiledModel
from .state import State

if TYPE_CHECKING:
    from . import tosa
    from .graph import Graph, Node, Tensor
    from .tools.accuracy import Accuracy, LayerAccuracy
    from .tools.differences import Comparison, Difference
    from .tools.profiling import KernelTime, Profile

__version__ = "0.1.0"

__all__ = [
    "Accuracy",
    "Comparison",
    "CompiledModel",
    "CustomNode",
    "Delegate",
    "Difference",
    "Error",
    "Graph",
    "Interpreter",
    "KernelTime",
    "LayerAccuracy",
    "Node",
    "NodeSupport",
    "OpResolverType",
    "Profile",
    "Quantization",
    "State",
    "Tensor",
    "TensorInfo",
    "build",
    "check",
    "compare",
    "compile",
    "default_passes",
    "limits",
    "load",
    "load_delegate",
    "lower",
    "profile",
    "report",
    "run_passes",
    "save",
    "tosa",
]

_ON_DEMAND = {
    "Accuracy": ".tools.accuracy",
    "Comparison": ".tools.differences",
    "Difference": ".tools.differences",
    "Graph": ".graph",
    "KernelTime": ".tools.profiling",
    "LayerAccuracy": ".tools.accuracy",
    "Node": ".graph",
    "Profile": ".tools.profiling",
    "Tensor": ".graph",
    "tosa": ".tosa",
}
"""The modules of the names that running a model does not need. They may import MLIR."""


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name not in _ON_DEMAND:
            raise AttributeError(f"module 'tosajit' has no attribute '{name}'")
        with mlir_libraries.in_use():
            module = import_module(_ON_DEMAND[name], __name__)
        return module if name == "tosa" else getattr(module, name)
