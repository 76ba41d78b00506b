"""IR for people to read: without the large constants and long lists of scales that would bury it."""

import re

from mlir import ir

from tosajit.dialects.modules import to_text

_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'  # matched first, so that what a name holds is left alone
_SCALES = re.compile(rf"{_STRING}|(!quant\.uniform<[^{{}}\s]*, \{{(?:[^,{{}}]+,){{2}})((?:[^,{{}}]+,){{2,}}[^,{{}}]+)")
_ELISION = re.compile(rf"{_STRING}|(dense_resource<__elided__>|,\.\.\. \d+ more\}})")


def abridged(code: ir.Module | ir.Operation, *, verified: bool = False) -> str:
    """Unless it is `verified`, printing one op verifies its whole function."""

    def shorten(match: re.Match[str]) -> str:
        return f"{match[1]}... {match[2].count(',') + 1} more" if match[1] else match[0]

    return _SCALES.sub(shorten, to_text(code, elide=True, verified=verified))


def is_abridged(text: str) -> bool:
    return ("__elided__" in text or " more}" in text) and any(match[1] for match in _ELISION.finditer(text))
