"""Running passes: those that a user listed, the required ones among them, and whatever remains."""

import time
from collections import deque
from collections.abc import Callable, Sequence

from mlir import ir

from tosajit.dialects.errors import InputError, ModelError
from tosajit.dialects.modules import STAGES
from tosajit.dialects.origins import last_pass_of
from tosajit.dialects.verification import verify_stage

from .base import Compilation, Pass
from .lookup import Foreign, look_up
from .select_signature import SelectSignature
from .sequence import BY_STAGE, SEQUENCE
from .tie_state import TieState
from .tosa_to_kernels.choose_schedules import ChooseSchedules

Printed = Callable[[], str]

_POSITIONS = {kind.name(): position for position, kind in enumerate(SEQUENCE)}
_LEADS_TO: dict[type, int] = {kind: STAGES.index(stage) for stage, kinds in BY_STAGE.items() for kind in kinds}
_ENTERED_BY = {stage: next(kind for kind in kinds if kind.required) for stage, kinds in BY_STAGE.items()}


class Observer:
    """Told of a compilation's progress. `printed` gives the IR as it is then."""

    def after_pass(self, name: str, seconds: float, printed: Printed) -> None:
        pass

    def after_stage(self, stage: str, printed: Printed) -> None:
        pass


class PassManager:
    def __init__(self, compilation: Compilation, observers: Sequence[Observer] = ()) -> None:
        self.compilation = compilation
        self.observers = observers
        self.listed = deque(look_up(compilation.options.passes, compilation.context))
        """Those of the options' passes that have yet to run. All are looked up first, so a slip changes nothing."""
        self._reported: set[str] = set()
        self._has_signature = any(isinstance(each, SelectSignature) for each in self.listed)
        if compilation.options.schedule and self._done > _POSITIONS[ChooseSchedules.name()]:
            raise InputError(
                f"schedule: expected IR from before choose-schedules, found it after {compilation.last_pass}"
            )
        if compilation.options.state and self._done >= _POSITIONS[TieState.name()]:
            raise InputError(f"state: expected IR from before tie-state, found it after {compilation.last_pass}")

    def run_listed(self) -> None:
        """Run the listed passes and no others, except those that they rely on within a stage."""
        while self.listed:
            each = self.listed.popleft()
            if isinstance(each, Pass) and self.compilation.stage == "kernels" and "kernels" in each.takes:
                self._catch_up(_before(type(each)), only_required=True)
            self._run(each)

    def advance(self, to: str) -> None:
        """Go down to a stage. Before the last listed pass of ours, the others run only if they are required."""
        end = STAGES.index(to)
        compilation = self.compilation
        needs_signature = compilation.options.signature is not None or end > STAGES.index("tosa")
        if needs_signature and not self._has_signature and compilation.stage in SelectSignature.takes:
            self._has_signature = True
            self._run(SelectSignature())
        while self.listed and _LEADS_TO.get(type(self.listed[0]), 0) <= end:
            each = self.listed.popleft()
            if isinstance(each, Pass):
                self._catch_up(_before(type(each)), only_required=True)
            self._run(each)
        self._catch_up([kind for kind in SEQUENCE if _LEADS_TO[kind] <= end], only_required=bool(self.listed))
        self._report_stage()

    @property
    def _done(self) -> int:
        """The position in the sequence up to which no pass is due."""
        entered = _POSITIONS[_ENTERED_BY[self.compilation.stage].name()]
        return max(entered, _POSITIONS.get(self.compilation.last_pass, 0))

    def _catch_up(self, kinds: Sequence[type[Pass]], *, only_required: bool) -> None:
        for kind in kinds:
            if _POSITIONS[kind.name()] > self._done and (kind.required or not only_required):
                self._run(kind())

    def _run(self, each: Pass | Foreign) -> None:
        compilation = self.compilation
        if isinstance(each, Pass):
            self._admit(each)
            if _LEADS_TO.get(type(each), 0) > STAGES.index(compilation.stage):
                self._report_stage()
        started = time.perf_counter()
        with compilation.context, ir.Location.unknown():
            if isinstance(each, Pass):
                each.run(compilation)
                compilation.last_pass = SEQUENCE[max(self._done, _POSITIONS.get(each.name(), 0))].name()
            else:
                self._run_foreign(each)
        seconds = time.perf_counter() - started
        for observer in self.observers:
            observer.after_pass(each.name(), seconds, compilation.printed)

    def _run_foreign(self, foreign: Foreign) -> None:
        compilation = self.compilation
        module = compilation.published()
        foreign.run(module)
        compilation.is_valid_tosa = False
        compilation.last_pass = last_pass_of(module) or compilation.last_pass  # it may have run some of ours
        try:
            verify_stage(module)
        except ModelError as error:
            raise type(error)(f"after the pass {foreign.label}: {error}") from None

    def _admit(self, each: Pass) -> None:
        stage = self.compilation.stage
        if stage not in each.takes:
            raise InputError(
                f"the pass {each.name()} expected IR at stage {' or '.join(each.takes)}, found stage {stage}"
            )
        if stage == "kernels":
            passed = SEQUENCE[_POSITIONS[each.name()] + 1 : self._done + 1]
            if barrier := next((kind for kind in passed if kind.required), None):
                raise InputError(f"the pass {each.name()} must come before {barrier.name()}, which has run on this IR")

    def _report_stage(self) -> None:
        """Once for each stage that is MLIR. Stage `llvm` is reported when LLVM has optimised it."""
        stage = self.compilation.stage
        if stage not in self._reported and stage != "llvm":
            self._reported.add(stage)
            for observer in self.observers:
                observer.after_stage(stage, self.compilation.printed)


def _before(kind: type[Pass]) -> Sequence[type[Pass]]:
    """The passes that it follows. One that runs only on request follows those that lead to its stage."""
    if kind in _LEADS_TO:
        return SEQUENCE[: SEQUENCE.index(kind)]
    return [other for other in SEQUENCE if _LEADS_TO[other] <= STAGES.index(kind.takes[0])]
