"""One TOSA function under construction, into which subgraphs are inlined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mlir import ir

from tosajit.dialects import tfl
from tosajit.dialects.errors import UnsupportedError, require
from tosajit.dialects.limits import limits, spend
from tosajit.dialects.modules import body, create, operations
from tosajit.dialects.options import Options
from tosajit.dialects.tosa import Tensor

from .operands import Operand
from .report import Report
from .state import Variables

Arguments = Sequence[Tensor | UnsupportedError]


@dataclass
class TosaFunction:
    subgraphs: dict[int, ir.Operation]
    variables: Variables
    report: Report
    lower_subgraph: Callable[["TosaFunction", int, Arguments], list[Operand]]
    options: Options
    culprit: str | None = None
    """The refused layer on whose guessed stand-in the node at hand depends, if any."""
    _calls: list[int] = field(default_factory=list)

    def inline(self, subgraph: int, arguments: Arguments) -> list[Operand]:
        """Lower a subgraph at the current insertion point. An argument may be the reason why it has no value."""
        block = self._body(subgraph)
        chain = " -> ".join(map(str, (*self._calls, subgraph)))
        require(subgraph not in self._calls, f"subgraph {subgraph} calls itself, by way of the subgraphs {chain}")
        limits.check("nesting", len(self._calls), "the depth of subgraph calls")
        spend("generated_ops", len(block.operations) + len(arguments), f"another copy of subgraph {subgraph}")
        expected = len(block.arguments)
        require(len(arguments) == expected, f"subgraph {subgraph} takes {expected} inputs, found {len(arguments)}")
        self._calls.append(subgraph)
        try:
            return self.lower_subgraph(self, subgraph, arguments)
        finally:
            self._calls.pop()

    def operators(self, subgraph: int) -> list[str]:
        return [tfl.operator_of(op) for op in operations(self._body(subgraph))[:-1] if op.name not in tfl.SOURCES]

    def passed_through(self, subgraph: int) -> set[int]:
        """The positions at which a subgraph returns its own argument."""
        block = self._body(subgraph)
        pairs = zip(block.arguments, operations(block)[-1].operands, strict=False)
        return {i for i, (argument, result) in enumerate(pairs) if argument == result}

    def rehearse(self, lower: Callable[[], object]) -> tuple[bool, list[str]]:
        """Run a lowering and throw its ops away. Returns whether it succeeded, and the variables that it wrote."""
        report, writes = self.report, len(self.variables.writes)
        self.report = trial = Report(lowered=report.lowered)
        scratch = create("tosa.cond_if", (), (), 1)
        try:
            with ir.InsertionPoint(scratch.regions[0].blocks.append()), self.variables.region():
                lower()
        except UnsupportedError:
            trial.refusals += 1
        finally:
            scratch.erase()
            self.report, report.lowered = report, trial.lowered
        return not trial.refusals, list(dict.fromkeys(self.variables.writes[writes:]))

    def _body(self, subgraph: int) -> ir.Block:
        require(subgraph in self.subgraphs, f"it calls subgraph {subgraph}, which does not exist")
        return body(self.subgraphs[subgraph])
