"""Reading IR in another process first. MLIR's parsers and verifiers abort on some input that a file can hold."""

import faulthandler
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import warnings
from contextlib import suppress

from mlir import ir

from tosajit.dialects.errors import ModelError
from tosajit.dialects.modules import new_context, stage_of
from tosajit.dialects.tosa.validation import violations

from ..options import InputShapes
from .producers import adopt

_SECONDS = 3
_BYTES_A_SECOND = 1 << 20
_SURVIVED = b"\0"


def refuse_fatal(content: bytes, input_shapes: InputShapes | None = None) -> None:
    """Raise if reading this IR would end the process, or never return. Ordinary errors are left to the real reading."""
    try:
        said = (_forked if threading.active_count() == 1 else _spawned)(content, input_shapes or {})
    except OSError as error:
        raise ModelError(f"cannot start the process that checks IR: {error.strerror}") from None
    if not said.endswith(_SURVIVED):
        last = said.decode(errors="replace").strip().rpartition("\n")[2].rpartition("Assertion ")[2]
        raise ModelError(f"expected valid MLIR, found IR that MLIR cannot read: {last[:200] or 'it crashes or hangs'}")


def _forked(content: bytes, input_shapes: InputShapes) -> bytes:
    """This takes milliseconds, but another thread might hold a lock that the child needs."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)  # it counts idle native threads too
                child = os.fork()
            if not child:
                try:
                    os.dup2(writing, 2)
                    _read(content, input_shapes)
                finally:
                    os._exit(0)
        finally:
            os.close(writing)
        try:
            return pipe.read()
        finally:
            with suppress(ChildProcessError):  # where SIGCHLD is ignored
                os.waitpid(child, 0)


def _spawned(content: bytes, input_shapes: InputShapes) -> bytes:
    command = [sys.executable, "-P", "-m", __name__, json.dumps(list(input_shapes.items()))]
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(command, input=content, capture_output=True, env=os.environ | path, check=False).stderr


def _read(content: bytes, input_shapes: InputShapes) -> None:
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, _SECONDS + len(content) / _BYTES_A_SECOND)
    with suppress(Exception), new_context():
        module = ir.Module.parse(content)
        adopt(module, input_shapes)
        if stage_of(module) == "tosa":
            violations(module)
    os.write(2, _SURVIVED)


if __name__ == "__main__":
    _read(sys.stdin.buffer.read(), dict(json.loads(sys.argv[1])))
    os._exit(0)
