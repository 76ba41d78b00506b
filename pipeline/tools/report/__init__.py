"""The report: `contents` gathers its data, `layout` places the graph, and `page.*` show both in one file."""

import base64
import gzip
import hashlib
import json
from importlib import resources
from string import Template

from tosajit.dialects.errors import InputError

from ...request import Request
from ...sources import Model
from .. import noise
from ..peers import peer_of
from ..samples import Samples
from .contents import gather

_SCRIPTS = ("common", "measures", "header", "graph", "table", "details", "stages", "navigation")
"""They are joined into one, in this order."""


def page(request: Request, seconds: float, against: "Model | None", samples: Samples) -> bytes:
    """What comes from the model is in the page only as JSON, and the script shows it only as text."""
    if peer_of(against):
        raise InputError(f"against: expected a float model, found {against!r}")
    if against is None and any(given is not None for given in samples):
        raise InputError("inputs, mean and std are for a comparison, found no float model to compare against")
    accuracy = None if against is None else noise.measure(request, against, samples)
    data, code = gather(request.recipe, request.threads, seconds, accuracy)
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
