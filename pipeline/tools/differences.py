"""How far each node's result is from another runtime's. `comparison.py` measures it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tosajit.dialects.errors import InputError

from ..host.files import AnyPath
from .case import Case
from .peers import PEERS
from .tables import Table, Tabular


@dataclass(frozen=True)
class Difference:
    """How far one node's results, or one output of the model, are from LiteRT's."""

    index: int
    operator: str | None
    name: str
    values: int
    differing: int
    largest: float
    """In stored units: steps of the scale, for a quantized tensor. Infinite for another shape, or NaN on one side."""


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    against: str
    nodes: tuple[Difference, ...]
    """From a compilation that stores every node's result, and so fuses no two nodes."""
    outputs: tuple[Difference, ...]
    """From the ordinary compilation, with its fusions."""
    _case: Case | None = field(default=None, compare=False)

    @property
    def first(self) -> Difference | None:
        """The first node that differs. Later ones read its result, so they may differ through no fault of theirs."""
        return next((node for node in self.nodes if node.differing), None)

    @property
    def matches(self) -> bool:
        return not any(difference.differing for difference in self.nodes + self.outputs)

    def save_first(self, path: AnyPath) -> tuple[Path, Path]:
        """Write the first differing node as a model, and beside it its inputs as an `.npz`. Returns the two paths."""
        if self._case is None:
            reason = "reads a tensor that is no array of numbers" if self.first else "differs"
            raise InputError(f"expected a node to save, found {'one' if self.first else 'none'} that {reason}")
        return self._case.save(path)

    def to_dict(self) -> dict[str, Any]:
        """What `tosajit compare --json` prints. JSON has no infinity, so that is None."""

        def finite(fields: list[tuple[str, Any]]) -> dict[str, Any]:
            return {name: None if value == np.inf else value for name, value in fields}

        stated = asdict(replace(self, _case=None), dict_factory=finite)
        del stated["_case"]
        return stated | {"first": self.first and self.first.index, "matches": self.matches}

    def _table(self) -> Table:
        rows: list[Sequence[object]] = [(node.index, node.operator, node.name, *_figures(node)) for node in self.nodes]
        rows += [("", "output", output.name, *_figures(output)) for output in self.outputs]
        return Table([">Node", "Operator", "Layer", ">Values", ">Differ", ">By at most"], rows, [self._verdict()])

    def _verdict(self) -> str:
        peer = PEERS[self.against]
        if first := self.first:
            amount = f"{first.differing:,} of {first.values:,} values, by at most {first.largest:.3g}"
            return f"The first node that differs from {peer} is {first.index} {first.operator} ({first.name}): {amount}"
        if self.matches:
            return f"No node differs from {peer}"
        return f"No node differs from {peer} when each stores its result, but an output of the fused model does"


def _figures(difference: Difference) -> tuple[str, ...]:
    if not difference.values and not difference.differing:
        return "-", "-", "-"
    return f"{difference.values:,}", f"{difference.differing:,}", f"{difference.largest:.3g}"
