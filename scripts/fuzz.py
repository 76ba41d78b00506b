"""Damage small models, then compile and run them. Each must run, or be refused with a `tosajit.Error`.

    python scripts/fuzz.py --count 20000 --save build/fuzz
    python scripts/fuzz.py --replay build/fuzz/0-1234.tflite

A case depends only on the seed and its number. It exits with 1 if any case is a fault. It needs the `test` extra.
"""

import argparse
import faulthandler
import io
import math
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
from guards import run_guarded
from mutations import damage_bytes, damage_fields, damage_text
from specimens import FAMILIES

import tosajit
from tosajit.dialects.modules import to_text

MEMORY = 4 << 30
SECONDS = 20
"""The cap on each case. The time is CPU time, so that a busy machine changes nothing."""

_GUARDED = 1 << 26  # guard pages need a second copy of each buffer

SOUND = ("ran", "refused", "failed in the run", "interrupted")
KINDS = {"fields": 11, "bytes": 3, "tfl": 1, "named": 1, "tosa": 3, "bytecode": 1}
"""What is damaged, and how often."""


@dataclass(frozen=True)
class Case:
    name: str
    content: bytes
    opt_level: int = 2
    checked: bool = False
    """Whether to hold `check` against `compile`."""


@dataclass(frozen=True)
class Outcome:
    verdict: str
    """One of `SOUND`, or the kind of fault and its place."""
    details: str = ""


@cache
def saved(model: bytes, stage: str) -> bytes | None:
    try:
        module = tosajit.lower(model, "tosa" if stage == "bytecode" else stage)
    except tosajit.Error:
        return None
    if stage != "bytecode":
        return to_text(module).encode()
    module.operation.write_bytecode(stream := io.BytesIO())
    return stream.getvalue()


def make_case(seed: int, number: int, kinds: dict[str, int] = KINDS) -> Case:
    rng = random.Random(f"{seed}-{number}")
    (kind,) = rng.choices(list(kinds), list(kinds.values()))
    content = None
    while content is None:
        model = rng.choice(rng.choice(FAMILIES))()
        if saved(model, "tosa"):
            content = model if kind in ("fields", "bytes") else saved(model, kind)
    damage = {"fields": damage_fields, "bytes": damage_bytes, "bytecode": damage_bytes}.get(kind, damage_text)
    suffix = "tflite" if content is model else "mlir"
    level = 0 if rng.random() < 0.05 else 2
    checked = kind not in ("tosa", "bytecode") and rng.random() < 0.2
    return Case(f"{seed}-{number}{'-O0' * (level == 0)}.{suffix}", damage(content, rng), level, checked)


def attempt(case: Case) -> Outcome:
    try:
        model = tosajit.compile(case.content, opt_level=case.opt_level, cache=False)
    except tosajit.Error as error:
        if unforeseen := next((line for line in str(error).splitlines() if "an internal error" in line), None):
            return Outcome(
                f"caught by the last resort: {unforeseen.partition('an internal error')[2][:90]}", str(error)
            )
        if case.checked and case.opt_level and _passes_check(case.content):
            return Outcome("check accepts what compile refuses", str(error))
        return Outcome("refused")
    if case.checked and not _passes_check(case.content):
        return Outcome("check refuses what compile accepts")
    values = np.random.default_rng(0).integers(-1, 4, 1009)
    inputs = [np.resize(values.astype(x.dtype), x.shape) for x in model.inputs]
    size = model._program.arena_bytes + model._program.scratch_bytes
    size += sum(math.prod(x.shape) * x.dtype.itemsize for x in (*model.inputs, *model.outputs))
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.5 * model._program.has_loops)  # a loop may rightly never end
        run_guarded(model, inputs, at_end=len(case.content) % 16 > 3) if size < _GUARDED else model(*inputs)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except tosajit.Error:
        signal.setitimer(signal.ITIMER_REAL, 0)
        return Outcome("failed in the run")
    except KeyboardInterrupt:
        return Outcome("interrupted")
    return Outcome("ran")


def _passes_check(content: bytes) -> bool:
    with suppress(tosajit.Error):
        return all(node.supported for node in tosajit.check(content))
    return False


def _serve(connection: Connection, parents_end: Connection, log: int) -> None:
    parents_end.close()  # so that it ends when the parent does
    os.dup2(log, 2)
    faulthandler.enable(2)
    faulthandler.register(signal.SIGPROF, 2, chain=True)
    warnings.simplefilter("error", RuntimeWarning)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    tosajit.limits.tensor_bytes = MEMORY // 4
    tosajit.limits.arena_bytes = MEMORY // 2
    while True:
        case = connection.recv()
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        try:
            outcome = attempt(case)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = next(frame for frame in reversed(frames) if "site-packages" not in frame.filename)
            outcome = Outcome(
                f"{type(error).__name__} in {Path(last.filename).name}:{last.name}", traceback.format_exc()
            )
        connection.send(outcome)


def outcomes(cases: Iterable[Case]) -> Iterator[tuple[Case, Outcome]]:
    """One worker takes the cases in turn, and is replaced when it dies."""
    context = multiprocessing.get_context("fork")
    remaining = iter(cases)
    while True:
        with tempfile.TemporaryFile() as log:
            ours, theirs = context.Pipe()
            worker = context.Process(target=_serve, args=(theirs, ours, log.fileno()))
            worker.start()
            theirs.close()
            try:
                for case in remaining:
                    ours.send(case)
                    if not ours.poll(30 * SECONDS):  # it waits for something, and so uses no CPU time
                        worker.kill()
                    yield case, ours.recv()
                return
            except EOFError:
                worker.join()
                log.seek(0)
                yield case, _death(worker.exitcode or 0, log.read().decode(errors="replace"))
            finally:
                worker.kill()
                worker.join()


def _death(code: int, log: str) -> Outcome:
    cause = (
        "a hang" if -code in (signal.SIGPROF, signal.SIGKILL) else signal.strsignal(-code) if code < 0 else "an exit"
    )
    frames = [line for line in log.splitlines() if line.startswith("  File") and "site-packages" not in line]
    return Outcome(f"{cause} in {frames[0].rpartition('/')[2] if frames else 'an unknown place'}", log[-6000:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=1000, help="how many cases to make")
    parser.add_argument("--first", type=int, default=0, help="the first case's number, to go on with a campaign")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, help="what to damage")
    parser.add_argument("--save", type=Path, default=Path("build/fuzz"), help="the folder for faults and their logs")
    parser.add_argument("--replay", type=Path, nargs="+", help="try these files, and make no cases")
    options = parser.parse_args()
    kinds = {kind: KINDS[kind] for kind in options.kinds}
    cases: Iterable[Case] = (make_case(options.seed, options.first + i, kinds) for i in range(options.count))
    if options.replay:
        cases = (
            Case(p.name, p.read_bytes(), 0 if "-O0" in p.name else 2, p.suffix == ".tflite") for p in options.replay
        )

    saved(FAMILIES[0][0](), "tosa")  # so that each worker starts with the compiler imported
    counts: Counter[str] = Counter()
    for case, outcome in outcomes(cases):
        counts[outcome.verdict] += 1
        if outcome.verdict not in SOUND:
            options.save.mkdir(parents=True, exist_ok=True)
            (options.save / case.name).write_bytes(case.content)
            (options.save / f"{case.name}.log").write_text(outcome.details)
            print(f"{case.name}: {outcome.verdict}", flush=True)
        if counts.total() % 500 == 0:
            print(f"{counts.total():,} cases so far: {dict(counts)}", flush=True)
    for verdict, count in counts.most_common():
        print(f"{count:7,}  {verdict}")
    return int(any(verdict not in SOUND for verdict in counts))


if __name__ == "__main__":
    sys.exit(main())
