"""Names for our machine code in Linux's `perf`, which looks for them in /tmp/perf-PID.map."""

import os
import struct
import warnings
from collections import defaultdict
from collections.abc import Iterator

import llvmlite.binding as llvm

from ..program import Program
from .code import NativeCode

_ELF_SYMBOL = struct.Struct("<IBBHQQ")  # name, kind and binding, visibility, section, offset, size
_FUNCTION = 2

_named: list[tuple[NativeCode, str]] = []
"""The map cannot say when a name held, so code that has one stays loaded, and its addresses are never used again."""


def add(code: NativeCode, program: Program) -> None:
    """Name each function. Time is spent in kernels, so their names go on with the steps that call them."""
    callers = defaultdict(list)
    for step in program.steps:
        callers[step.kernel].append(step.name)
    lines = "".join(
        f"{code.address(name):x} {size:x} {' '.join([name, *callers[name]])}\n"
        for content in program.objects
        for name, size in _functions(content)
    )
    _named.append((code, lines))
    _append(lines)


def _functions(content: bytes) -> Iterator[tuple[str, int]]:
    """The name and size of each function that an object file defines."""
    file = llvm.ObjectFileRef.from_data(content)
    tables = {each.name(): each.data() for each in file.sections() if each.name() in (b".symtab", b".strtab")}
    for start, kind, _, _, _, size in _ELF_SYMBOL.iter_unpack(tables.get(b".symtab", b"")):
        if kind & 15 == _FUNCTION and size:
            names = tables[b".strtab"]
            yield names[start : names.index(0, start)].decode(), size


def _append(lines: str) -> None:
    """Python and other compilers in the process may write to the same file."""
    path = f"/tmp/perf-{os.getpid()}.map"
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600), "w") as file:
            file.write(lines)
    except OSError as error:
        warnings.warn(f"tosajit cannot write '{path}': {error.strerror}", stacklevel=1)


os.register_at_fork(after_in_child=lambda: _append("".join(lines for _, lines in _named)))
