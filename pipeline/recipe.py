"""All that it takes to make a compiled model again: in a later process, or on another machine."""

from dataclasses import dataclass, replace
from pathlib import Path

from . import cache, mlir_libraries
from .cpus import host
from .files import AnyPath
from .locks import compiling
from .options import Options
from .program import Program
from .sources import Source


@dataclass(frozen=True, eq=False)
class Recipe:
    source: Source
    input_shapes: dict[str | int, tuple[int, ...]]
    options: Options
    cached: bool = True

    def program(self, dump_dir: AnyPath | None = None) -> Program:
        """From the cache, unless the stages are to be dumped."""
        with compiling():
            key = self.cached and cache.key_of(self.source.digest, self.input_shapes, self.options)
            if key and dump_dir is None and (found := cache.fetch(key)):
                return found
        mlir_libraries.load()
        program = self._build(dump_dir)
        if key:
            cache.store(key, program)
        return program

    @compiling()
    def _build(self, dump_dir: AnyPath | None) -> Program:
        from . import driver
        from .dumps import Dump

        dumps = [] if dump_dir is None else [Dump(Path(dump_dir))]
        return driver.build(self.source, self.input_shapes, self.options, dumps)

    def for_host(self) -> "Recipe":
        return replace(self, options=replace(self.options, target=host()))
