"""`tosajit demo`."""

import statistics
from collections.abc import Iterator
from importlib import resources
from typing import TYPE_CHECKING

import numpy as np

from .. import api
from ..host.cpus import host
from ..options import checked_options
from ..sources import Source, read_source
from ..tools.timing import bound_frame, call_times
from .output import print_table

if TYPE_CHECKING:
    from mlir import ir

_INK = " .+*#"
_DRAWINGS = """\
  +##+  |    +#  | .####* |
 .#+*#. |   +#+  |  ..+#+ |
  . +#. |  .#*   |    *#  |
    #*  |  #* *+ |  *####.|
   *#.  | *#++#* |  +##*. |
  +#+   | *####+ |   #*   |
  ##**+ |    *#  |  +#.   |
  *####.|    #*  |  ##    |"""

_STAGES = {
    "tfl": "one op for each TFLite node",
    "named": "layers named by node index",
    "tosa": "standard TOSA 1.0",
    "kernels": "fused and tiled kernels",
    "vector": "loops over vector registers",
    "llvm": "optimised LLVM IR",
    "asm": "this CPU's assembly",
}


def demo() -> None:
    """Compile and run the small int8 CNN that ships with tosajit, and show the stages and the answer."""
    content = resources.files("tosajit").joinpath("digits.tflite").read_bytes()
    print(f"Compiling an int8 CNN that reads handwritten digits, for {host().cpu}.\n")
    model = api.compile(content, cache=False)
    rows = list(_trace(read_source(content)))
    print_table(["Stage", "Holds", ">Lines", "Node 2"], rows)

    print(f"\n{_DRAWINGS.replace('|', '    ')}")
    for drawing in zip(*(line.split("|")[:-1] for line in _DRAWINGS.split("\n")), strict=True):
        image = np.array([[_INK.index(c) * 255 // 4 - 128 for c in row] for row in drawing], np.int8)
        (scores,) = model(image.reshape(1, 8, 8, 1))
        print(f"{scores.argmax()} ({(int(scores.max()) + 128) / 256:.1%})".ljust(12), end="")
    latency = statistics.median(call_times(bound_frame(model).run, 0.05))
    print(f"\n\nOne inference takes {latency * 1e6:.1f} µs. For a model of your own, see `tosajit --help`.")


def _trace(source: Source) -> Iterator[tuple[str, str, int, str]]:
    """Each stage's lines, and what node 2 has become: its ops or its layers' names, then the symbol that bears them."""
    from tosajit.dialects.locations import layer_of
    from tosajit.dialects.modules import name_of, to_text

    from ..compiler.driver import each_stage
    from ..compiler.excerpts import is_source, ops_by_node

    def label(stage: str, op: "ir.Operation") -> str:
        return str(layer_of(op) if stage == "named" else name_of(op) if stage == "vector" else op.name)

    became = ""
    for stage, code in each_stage(source, None, checked_options()):
        if not isinstance(code, str):
            became = " ".join(label(stage, op) for op in ops_by_node(code)[0, 2] if not is_source(op))
        text = code if isinstance(code, str) else to_text(code)
        yield stage, _STAGES[stage], text.count("\n"), became
