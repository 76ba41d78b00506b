"""How near a quantized model's layers come to those of its float original. `noise.py` measures it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from .tables import Table, Tabular

EXACT = 200.0
"""The decibels of equal values. No ratio is above this or below its negative, so that each is a number in JSON."""

_WORST = 5


@dataclass(frozen=True)
class LayerAccuracy:
    """One node, input or output of the quantized model. Without a `match` it has no figures."""

    index: int
    operator: str | None
    name: str
    tensor: str
    match: str | None = None
    """The float model's layer, input or output."""
    snr_db: float | None = None
    """The signal-to-noise ratio so far: with the errors of all earlier layers."""
    own_snr_db: float | None = None
    """With its own error alone: both models' layers read the float model's values, rounded as this one holds them."""
    clipped: float | None = None
    """The share of the float model's values that are outside the range of its quantized results."""
    agreement: float | None = None
    """For an output of scores, the share of samples whose top class is the float model's."""
    constant: bool = False
    """Whether it computes only weights or shapes, which are not compared."""


@dataclass(frozen=True, repr=False)
class Accuracy(Tabular):
    against: str
    samples: int
    seeded: bool
    """Whether it ran on seeded values, for lack of inputs."""
    inputs: tuple[LayerAccuracy, ...]
    nodes: tuple[LayerAccuracy, ...]
    outputs: tuple[LayerAccuracy, ...]
    float_only: tuple[str, ...]
    """The float model's layers that match none."""

    @property
    def unmatched(self) -> tuple[LayerAccuracy, ...]:
        """Their errors count toward the next matched node's own."""
        return tuple(node for node in self.nodes if not (node.match or node.constant))

    @property
    def worst(self) -> tuple[LayerAccuracy, ...]:
        """The nodes that have an error of their own, the largest first."""
        return tuple(sorted((node for node in self.nodes if _own(node) < EXACT), key=_own))

    @property
    def agreement(self) -> float | None:
        """That of the first output of scores."""
        return next((output.agreement for output in self.outputs if output.agreement is not None), None)

    def to_dict(self) -> dict[str, Any]:
        """What `tosajit compare --json` prints."""
        lists = {"unmatched": self.unmatched, "worst": self.worst}
        indices = {key: [node.index for node in nodes] for key, nodes in lists.items()}
        return asdict(self) | indices | {"agreement": self.agreement}

    def _table(self) -> Table:
        rows: list[Sequence[object]] = [("", "input", each.name, *_figures(each)) for each in self.inputs]
        rows += [(node.index, node.operator, node.name, *_figures(node)) for node in self.nodes if not node.constant]
        rows += [("", "output", each.name, *_figures(each)) for each in self.outputs]
        headings = [">Node", "Operator", "Layer", "In the float model", ">SNR so far", ">Own SNR", ">Clipped"]
        return Table(headings, rows, [*self._caveats(), *self._verdicts()])

    def _caveats(self) -> list[str]:
        lines = [f"Signal-to-noise ratios are in dB, over {self.samples:,} sample{'s' * (self.samples != 1)}"]
        if self.seeded:
            lines[0] += " of seeded values. Scales are chosen for real data, so give real inputs"
        if self.unmatched:
            lines.append(f"Without a match in the float model: {', '.join(node.name for node in self.unmatched)}")
        if self.float_only:
            lines.append(f"Only in the float model: {', '.join(self.float_only)}")
        return lines

    def _verdicts(self) -> list[str]:
        worst = self.worst[:_WORST]
        lines = ["The worst layers, by their own error:" if worst else "No layer has an error of its own"]
        lines += [f"  {node.name}: {_loss(node)}" for node in worst]
        least = _own(worst[0]) if worst else EXACT
        lines += [f"The input '{x.name}' loses more than any layer: {_loss(x)}" for x in self.inputs if _own(x) < least]
        return lines + [
            f"The top class of '{output.name}' agrees in {output.agreement:.1%} of the samples"
            for output in self.outputs
            if output.agreement is not None
        ]


def _own(layer: LayerAccuracy) -> float:
    return EXACT if layer.own_snr_db is None else layer.own_snr_db


def _loss(layer: LayerAccuracy) -> str:
    return f"{_own(layer):.1f} dB" + (f", with {_share(layer.clipped)} of its values clipped" if layer.clipped else "")


def _share(share: float) -> str:
    return "<0.01%" if 0 < share < 1e-4 else f"{share:.2%}"


def _figures(layer: LayerAccuracy) -> tuple[str, ...]:
    ratios = ("" if db is None else "exact" if db == EXACT else f"{db:.1f}" for db in (layer.snr_db, layer.own_snr_db))
    return "-" if layer.match is None else layer.match, *ratios, "" if layer.clipped is None else _share(layer.clipped)
