"""tosajit compiles TFLite models to vector code, bit-exact with LiteRT's reference kernels."""

from .api import check, compile, load, lower
from .dialects.errors import Error
from .dialects.limits import limits
from .interpreter import Interpreter
from .runtime import CompiledModel
