"""tosajit compiles TFLite models to vector code, bit-exact with LiteRT's reference kernels.

The names in `__all__` are the public interface, which docs/reference.md describes. Submodules may change.
"""

from .api import build, check, compare, compile, default_passes, load, lower, profile, report, run_passes, save
from .dialects.errors import Error
from .dialects.limits import limits
from .interpreter import Interpreter, OpResolverType, load_delegate
from .runtime import CompiledModel

__version__ = "0.1.0"

__all__ = [
    "CompiledModel",
    "Error",
    "Interpreter",
    "OpResolverType",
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
]
