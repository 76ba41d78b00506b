"""The other runtimes that `compare` knows by name."""

import os
from typing import Literal

from tosajit.dialects.errors import InputError

Peer = Literal["reference", "xnnpack", "micro"]

PEERS = {"reference": "LiteRT's reference kernels", "xnnpack": "XNNPACK", "micro": "tflite-micro"}


def peer_of(against: object) -> str | None:
    """None for a model. A bare word that is no file was meant as a name."""
    if not isinstance(against, str):
        return None
    if against in PEERS:
        return against
    if "." not in against and os.sep not in against and not os.path.lexists(against):
        raise InputError(f"against: expected a float model or one of {', '.join(PEERS)}, found {against!r}")
    return None
