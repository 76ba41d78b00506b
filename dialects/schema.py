"""TFLite's schema: `schema.Model` is the `tflite` package's `Model`, and so on.

Importing that package runs all of its 190 generated files, which is a fifteenth of a small model's compile time. A
model needs about 20, so each is run here when it is first asked for, apart from `sys.modules`.
"""

import builtins
import importlib.util
from functools import cache
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any


def __getattr__(name: str) -> Any:
    if not name[0].isupper() or (module := _generated(name)) is None:
        raise AttributeError(f"TFLite's schema has no {name}")
    return getattr(module, name)


@cache
def _generated(name: str) -> ModuleType | None:
    if (package := importlib.util.find_spec("tflite")) is None:
        raise ModuleNotFoundError("No module named 'tflite'", name="tflite")
    spec = PathFinder.find_spec(f"tflite.{name}", package.submodule_search_locations or [])
    if spec is None or spec.loader is None:
        return None
    module = importlib.util.module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
    spec.loader.exec_module(module)
    return module


def _import(name: str, *others: Any) -> ModuleType | None:
    """For the generated code's own `from tflite.Tensor import Tensor`."""
    package, _, module = name.partition(".")
    return _generated(module) if package == "tflite" else builtins.__import__(name, *others)
