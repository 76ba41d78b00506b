"""TFLite's schema: `schema.Model` is the `tflite` package's `Model`, and so on."""

from typing import Any

import tflite


def __getattr__(name: str) -> Any:
    return getattr(tflite, name)
