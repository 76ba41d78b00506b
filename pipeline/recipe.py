"""All that it takes to make a compiled model again: in a later process, or on another machine."""

from dataclasses import dataclass
from pathlib import Path

from .files import AnyPath
from .options import Options
from .program import Program
from .sources import Source


@dataclass(frozen=True, eq=False)
class Recipe:
    source: Source
    input_shapes: dict[str | int, tuple[int, ...]]
    options: Options
    cache: bool = True

    def program(self, dump_dir: AnyPath | None = None) -> Program:
        from . import driver
        from .dumps import Dump

        dumps = [] if dump_dir is None else [Dump(Path(dump_dir))]
        return driver.build(self.source, self.input_shapes, self.options, dumps)
