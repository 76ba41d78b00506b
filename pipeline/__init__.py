"""tosajit compiles TFLite models to vector code, bit-exact with LiteRT's reference kernels.

The names in `__all__` are the public interface, which docs/interface.md describes. Submodules may change.
"""

from .api import build, check, compare, compile, load, lower, profile, report, run_passes, save
from .dialects.errors import Error
from .dialects.limits import limits
from .interpreter import Interpreter
from .runtime import CompiledModel

__all__ = [
    "CompiledModel",
    "Error",
    "Interpreter",
    "build",
    "check",
    "compare",
    "compile",
    "limits",
    "load",
    "lower",
    "profile",
    "report",
    "run_passes",
    "save",
]
