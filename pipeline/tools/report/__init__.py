"""The report: `contents` gathers its data, `layout` places the graph, and `page.*` show both in one file."""

import base64
import gzip
import hashlib
import json
from importlib import resources
from string import Template

from ...recipe import Recipe
from ..accuracy import Accuracy
from .contents import gather

_SCRIPTS = ("common", "measures", "header", "graph", "table", "details", "stages", "navigation")
"""They are joined into one, in this order."""


def page(recipe: Recipe, threads: int, seconds: float, accuracy: Accuracy | None = None) -> bytes:
    """What comes from the model is in the page only as JSON, and the script shows it only as text."""
    data, code = gather(recipe, threads, seconds, accuracy)
    script = "\n".join(_read(f"page.{part}.js") for part in _SCRIPTS)
    return (
        Template(_read("page.html"))
        .substitute(
            style=_read("page.css"),
            script=script,
            digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
            code=base64.b64encode(gzip.compress(json.dumps(code).encode(), 6, mtime=0)).decode(),
        )
        .encode()
    )


def _read(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text("utf-8")
