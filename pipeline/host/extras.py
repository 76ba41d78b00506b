"""The optional dependencies."""

from importlib.util import find_spec

from tosajit.dialects.errors import InputError

_EXTRAS = {
    "litert": ("ai_edge_litert", "ai-edge-litert"),
    "micro": ("tflite_micro", "tflite-micro"),
    "tosa": ("tosa_tools", "tosa-tools"),
}


def require_extra(extra: str, purpose: str) -> None:
    module, distribution = _EXTRAS[extra]
    if not find_spec(module):
        raise InputError(f"{purpose} needs the extra '{extra}', which is not installed: pip install {distribution}")
