"""The report: `contents` gathers its data, `layout` places the graph, and `page.*` show both in one file."""

import base64
import gzip
import hashlib
import json
from importlib import resources
from string import Template

from ...recipe import Recipe
from .contents import gather


def page(recipe: Recipe, threads: int, seconds: float) -> bytes:
    """What comes from the model is in the page only as JSON, and the script shows it only as text."""
    data, code = gather(recipe, threads, seconds)
    html, style, script = (
        resources.files(__name__).joinpath(f"page.{x}").read_text("utf-8") for x in ("html", "css", "js")
    )
    return (
        Template(html)
        .substitute(
            style=style,
            script=script,
            digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
            code=base64.b64encode(gzip.compress(json.dumps(code).encode(), 6, mtime=0)).decode(),
        )
        .encode()
    )
