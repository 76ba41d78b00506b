"""All that it takes to make a compiled model again: in a later process, or on another machine."""

from dataclasses import dataclass, replace

from . import cache, mlir_libraries
from .cpus import host
from .locks import compiling
from .options import Options, Watch
from .program import Program
from .sources import Source

_UNWATCHED = Watch()


@dataclass(frozen=True, eq=False)
class Recipe:
    source: Source
    input_shapes: dict[str | int, tuple[int, ...]]
    options: Options
    cached: bool = True

    def program(self, watch: Watch = _UNWATCHED) -> Program:
        """From the cache, unless the compilation is to be watched. No key can stand for a user's function."""
        with compiling():
            cached = self.cached and not any(map(callable, self.options.passes))
            key = cached and cache.key_of(self.source.digest, self.input_shapes, self.options)
            if key and not watch and (found := cache.fetch(key)):
                return found
        mlir_libraries.load()
        program = self._build(watch)
        if key:
            cache.store(key, program)
        return program

    @compiling()
    def _build(self, watch: Watch) -> Program:
        from . import driver
        from .dumps import watching

        with watching(watch) as observers:
            return driver.build(self.source, self.input_shapes, self.options, observers)

    def for_host(self) -> "Recipe":
        """A schedule suits the CPU that it was written for, and may not even work on another."""
        schedule = self.options.schedule if self.options.target.cpu == host().cpu else ()
        return replace(self, options=replace(self.options, target=host(), schedule=schedule))
