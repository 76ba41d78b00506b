"""What a pass is, and what it works on."""

import re
from dataclasses import dataclass, fields
from typing import ClassVar, Protocol

from mlir import ir

from tosajit.dialects.frame import Interface, Step
from tosajit.dialects.kernel import KernelGraph
from tosajit.dialects.kernel.blocks import Block
from tosajit.dialects.kernel.parsing import from_ir
from tosajit.dialects.kernel.writing import to_ir
from tosajit.dialects.modules import SAVED_STAGES, functions, stage_of, to_text
from tosajit.dialects.options import Options
from tosajit.dialects.origins import last_pass_of, record_origin


@dataclass(frozen=True)
class Generated:
    """What a runtime needs beside the code of stage `vector`."""

    graph: KernelGraph
    blocks: tuple[Block, ...]
    steps: tuple[Step, ...]
    scratch_bytes: int


class KernelLibrary(Protocol):
    """Where kernels are compiled apart from their module. Each is known by its name and the digest of its form."""

    def find(self, name: str, digest: str) -> Interface | None:
        """None unless it has this kernel, which then need not be generated."""

    def add(self, function: ir.Operation, digest: str, interface: Interface) -> None:
        """This takes the function out of its module."""


class Compilation:
    """A module on its way down. At stage `kernels` its `@main` is a typed graph, until someone asks for the module."""

    def __init__(self, module: ir.Module, options: Options) -> None:
        self.options = options
        self.last_pass = last_pass_of(module)
        """The furthest of ours that has run."""
        self.is_valid_tosa = False
        """Whether `tfl-to-tosa` has just validated it."""
        self.may_abridge = False
        """Whether nothing but the default passes will read its TOSA."""
        self.was_edited = False
        """Whether the graph has been read from MLIR, where anything may have changed it."""
        self.library: KernelLibrary | None = None
        self.generated: Generated | None = None
        self._module = module
        self._graph: KernelGraph | None = None

    @property
    def stage(self) -> str:
        return stage_of(self._module)

    @property
    def context(self) -> ir.Context:
        return self._module.context

    @property
    def module(self) -> ir.Module:
        if self._graph is not None:
            to_ir(self._graph, self._module)
            self._graph = None
        return self._module

    @property
    def graph(self) -> KernelGraph:
        if self._graph is None:
            self._graph = from_ir(self._module, self.options.target)
            self.was_edited = True
            functions(self._module)["main"].erase()
        return self._graph

    @graph.setter
    def graph(self, graph: KernelGraph) -> None:
        self._graph = graph

    def take_graph(self) -> tuple[KernelGraph, ir.Module]:
        """The graph, and the module without it."""
        graph = self.graph
        self._graph = None
        return graph, self._module

    def published(self) -> ir.Module:
        """The module as a user gets it."""
        self._record_origin()
        return self.module

    def printed(self) -> str:
        """The text of `published`. The graph stays as it is, so that looking at a compilation cannot change it."""
        self._record_origin()
        main = self._graph and to_ir(self._graph, self._module)
        text = to_text(self._module)
        if main:
            main.erase()
        return text

    def _record_origin(self) -> None:
        if self.stage not in SAVED_STAGES:
            record_origin(self._module, self.options.target, self.last_pass)


@dataclass(frozen=True)
class Pass:
    """A subclass names a pass. The first line of its docstring describes it, and its fields are its options."""

    takes: ClassVar[tuple[str, ...]]
    """The stages that it can run on."""
    required: ClassVar[bool] = False
    """Whether later passes rely on it. Leaving out any other gives slower, correct code."""

    @classmethod
    def name(cls) -> str:
        """`FoldPadding` is `fold-padding`."""
        return re.sub(r"(?<!^)(?=[A-Z])", "-", cls.__name__).lower()

    @classmethod
    def summary(cls) -> str:
        return (cls.__doc__ or "").partition("\n")[0].removesuffix(".")

    @classmethod
    def options(cls) -> list[str]:
        return [field.name.replace("_", "-") for field in fields(cls)]

    def run(self, compilation: Compilation) -> None:
        """This runs inside the module's context."""
        raise NotImplementedError


@dataclass(frozen=True)
class KernelPass(Pass):
    takes = ("kernels",)

    def run(self, compilation: Compilation) -> None:
        self.rewrite(compilation.graph, compilation.options)

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        raise NotImplementedError
