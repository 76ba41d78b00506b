"""All that it takes to make a compiled model again: in a later process, or on another machine."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from tosajit.dialects.errors import Error
from tosajit.dialects.limits import limits

from . import cache
from .host import mlir_libraries
from .host.cpus import host
from .host.locks import compiling
from .options import Options, Watch
from .program import Program
from .sources import Model, Source, read_source

_UNWATCHED = Watch()


@dataclass(frozen=True, eq=False)
class Recipe:
    source: Source
    input_shapes: dict[str | int, tuple[int, ...]]
    options: Options
    cached: bool = True

    def program(self, watch: Watch = _UNWATCHED) -> Program:
        with suppress(Error):  # the whole batch's compilation will report it, with the shapes that the user gave
            if looped := self._looped(watch):
                return looped
        return self._whole(watch)

    def _looped(self, watch: Watch) -> Program | None:
        """A batch as a loop over the program for one sample, if that means the same and is as fast."""
        options = self.options
        is_plain = not (options.passes or options.schedule or options.custom_ops or options.exported or options.state)
        sizes = {shape[0] if shape and min(shape) > 0 else 1 for shape in self.input_shapes.values()}
        if self.source.kind != "tflite" or not is_plain or len(sizes) != 1 or (samples := sizes.pop()) == 1:
            return None
        if (shapes := self._sample_shapes()) is None:
            return None
        program = replace(self, input_shapes=dict(shapes))._whole(watch).repeated(samples)
        tensors = [info.bytes for info in program.inputs + program.outputs]
        limits.check("tensor_bytes", max(tensors), "the size of an input or output")
        limits.check("arena_bytes", sum(tensors) + program.arena_bytes + program.scratch_bytes, "a call's memory")
        return program

    @compiling()
    def _sample_shapes(self) -> tuple[tuple[int, tuple[int, ...]], ...] | None:
        """The answer is cached, since reading the file would slow a warm start."""
        shapes = {name: (1, *shape[1:]) for name, shape in self.input_shapes.items()}
        signature = self.options.signature
        key = self.cached and cache.key_of(self.source.digest, shapes, signature)
        if key and (found := cache.fetch(key)):
            return found[0]
        from .tflite import reader, samples

        graphs = reader.read(self.source, lossless=False).subgraphs
        chosen = [graph for graph in graphs if signature is None or signature in (s.key for s in graph.signatures)]
        answer = samples.sample_shapes(chosen[0 if signature is None else -1], shapes) if chosen else None
        if key:
            cache.store({key: (answer,)})
        return answer

    def _whole(self, watch: Watch) -> Program:
        """From the cache, unless the compilation is to be watched.

        No key can stand for a user's function, so a program is stored only if none ran while it was made.
        """
        with compiling():
            cached = self.cached and not any(map(callable, self.options.passes))
            key = cached and cache.key_of(self.source.digest, self.input_shapes, self.options)
            if key and not watch and (found := cache.fetch(key)):
                return found
        program = self._build(watch)
        if key and not any(custom.shaped_code for custom in self.options.custom_ops):
            return cache.keep(key, program)
        return program

    @mlir_libraries.in_use()
    def _build(self, watch: Watch) -> Program:
        from .compiler import driver
        from .compiler.dumps import watching

        with watching(watch) as observers:
            return driver.build(self.source, self.input_shapes, self.options, observers, self.cached)

    @mlir_libraries.in_use()
    def lowered(self, to: str, node: int | str | None = None, watch: Watch = _UNWATCHED) -> Any:
        """As `tosajit.lower` returns it."""
        from .compiler import driver
        from .compiler.dumps import watching

        with watching(watch) as observers:
            if node is None:
                return driver.lower(self.source, to, self.input_shapes, self.options, observers)
            return driver.lower_node(self.source, to, node, self.input_shapes, self.options, observers)

    @mlir_libraries.in_use()
    def tapped(self, layers: Sequence[str | int]) -> "Recipe":
        """Passes, schedules and ties are for the whole model, of which the result may lack what they name."""
        from .compiler.taps import tapped_module

        module = tapped_module(self.source, self.input_shapes, self.options.signature, layers)
        return self.for_module(module, passes=(), schedule=(), state=False)

    def for_module(self, module: Model, **options: Any) -> "Recipe":
        """The recipe of a module that was made from this one's source."""
        return replace(self, source=read_source(module), input_shapes={}, options=replace(self.options, **options))

    def for_host(self) -> "Recipe":
        """A schedule suits the CPU that it was written for, and may not even work on another."""
        schedule = self.options.schedule if self.options.target.cpu == host().cpu else ()
        return replace(self, options=replace(self.options, target=host(), schedule=schedule))
