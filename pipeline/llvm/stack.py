"""The stack that a run takes on Cortex-M, from the directives by which its assembly describes each frame."""

import re
from functools import cache

_SYMBOL = r'"[^"\n]+"|[A-Za-z_]\w*'
_FUNCTION = re.compile(rf"(?ms)^({_SYMBOL}):\n(.*?)^\t\.fnend")
_CALL = re.compile(rf"(?m)^\tb[\w.]*\t({_SYMBOL})$")
_SAVE = re.compile(r"(?m)^\t\.(v?)save\t\{(.*)\}")
_PAD = re.compile(r"(?m)^\t\.pad\t#(\d+)")
_REALIGNMENT = re.compile(r"#(\d+)\n\tmov\tsp, r4\n")  # after an instruction that clears so many low bits


def stack_bytes(assembly: str) -> int:
    """Along the deepest chain of calls. Functions from elsewhere count as nothing."""
    bodies = dict(_FUNCTION.findall(assembly))

    @cache
    def depth(name: str) -> int:
        callees = {callee for callee in _CALL.findall(bodies[name]) if callee in bodies}
        return _frame_bytes(bodies[name]) + max(map(depth, callees), default=0)

    return max(map(depth, bodies))


def _frame_bytes(body: str) -> int:
    saved = sum((8 if is_double else 4) * len(registers.split(",")) for is_double, registers in _SAVE.findall(body))
    realigned = _REALIGNMENT.search(body) if "\t.setfp\t" in body else None
    return saved + sum(map(int, _PAD.findall(body))) + (1 << int(realigned[1]) if realigned else 0)
