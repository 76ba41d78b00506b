"""The three nodes by which a converted Keras loop stores each step's result in a list:

    CONCATENATION(SLICE(list, [0, ...], [i, ...]), item, SLICE(list, [i + 1, ...], [-1, ...]))

The sizes of the slices follow the counter, but their sum does not: together the nodes replace a row.
"""

from dataclasses import dataclass

from mlir import ir

from tosajit.dialects import tosa
from tosajit.dialects.attributes import attributes_of
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .indexing import as_index
from .node import Node
from .operands import Operand
from .scattering import put_rows
from .terms import Term, producer, terms


@dataclass(frozen=True)
class Splice:
    counter: Operand
    offset: int
    """From the counter to the first row that is replaced."""
    rows: int
    widths: list[tuple[Term, Term]]
    """The sizes of the two slices along each further axis."""

    def apply(self, whole: Tensor, item: Tensor) -> Tensor:
        """Rows outside the list fail the run."""
        pairs = zip(self.widths, whole.shape[1:], strict=True)
        uncut = all(width in (Term(None, -1), Term(None, size)) for widths, size in pairs for width in widths)
        fits = uncut and item.shape == (self.rows, *whole.shape[1:])
        require(fits, "a size that depends on data: the slices of the first and last operands")
        positions = tosa.reshape(as_index(self.counter), (1,)) + (tosa.arange(self.rows) + self.offset)
        return tosa.reshape(put_rows(tosa.reshape(whole, (whole.shape[0], -1)), positions, item), whole.shape)


def splice_of(node: Node) -> Splice | None:
    """What a CONCATENATION does, if it has this form and its counter is only known at run time."""
    return _match(node, node.op)


def is_spliced(node: Node) -> bool:
    """Whether a SLICE is the head or the tail of a splice."""
    return any(use.operand_number != 1 and _match(node, use.owner.operation) for use in node.op.results[0].uses)


def _match(node: Node, join: ir.Operation) -> Splice | None:
    if join.name != "tfl.concatenation" or len(join.operands) != 3 or attributes_of(join).get("axis", 0):
        return None
    head, tail = (_sole_slice(join.operands[i]) for i in (0, 2))
    if head is None or tail is None or head.operands[0] != tail.operands[0]:
        return None
    bounds = [terms(op.operands[i]) for op in (head, tail) for i in (1, 2)]
    if len(set(map(len, bounds))) != 1 or not bounds[0]:
        return None
    origin, (start, *head_widths), (end, *corner), (rest, *tail_widths) = bounds
    at_the_edges = set(origin + corner) == {Term(None, 0)} and rest == Term(None, -1)
    if not at_the_edges or start.variable is None or start.variable != end.variable:
        return None
    counter = node.value_of(start.variable[0])
    if counter is None or counter.data is not None or counter.size != 1:
        return None
    return Splice(counter, start.offset, end.offset - start.offset, list(zip(head_widths, tail_widths, strict=True)))


def _sole_slice(value: ir.Value) -> ir.Operation | None:
    op = producer(value)
    is_slice = op is not None and op.name == "tfl.slice" and len(op.operands) == 3
    return op if is_slice and len(list(value.uses)) == 1 else None
