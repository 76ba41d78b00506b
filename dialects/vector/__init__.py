"""A thin builder of loops and typed vector values over `scf`, `vector`, `arith` and `memref`.

Within `function_body`, an op without side effects is made once: asking again in the same or an inner region gives
the same value. It is also lifted out of the loops that do not change its operands, though never out of a branch.
Generators can therefore ask for what they need where they need it.

Vectors, indices and places in memory never change. They are not frozen only because that makes them slow to create.
"""

from .control import branch, fold, loop, repeat_while, when
from .indices import Index, compare, either, unravel
from .memory import Memory
from .values import effect, function_body, once, pure, reused, scalar, vector_type
from .vectors import Vec, broadcast, concat, constant, interleave, select, splat
