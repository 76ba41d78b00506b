"""`tosajit demo`."""

import statistics
from collections.abc import Callable
from importlib import resources
from typing import TYPE_CHECKING

import numpy as np

from ..options import Options
from ..runtime import CompiledModel
from ..sources import Source, read_source
from ..timing import bound_frame, call_times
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
    from .. import driver

    source, options = read_source(resources.files("tosajit").joinpath("digits.tflite").read_bytes()), Options()
    print(f"Compiling an int8 CNN that reads handwritten digits, for {options.target.cpu}.\n")
    texts: dict[str, str] = {}

    def observe(name: str, stage: str, printed: Callable[[], str]) -> None:
        texts[stage] = printed()

    model = CompiledModel(driver.build(source, None, options, [observe]))
    trace = _trace(source, options)
    rows = [(stage, _STAGES[stage], text.count("\n"), trace[stage]) for stage, text in texts.items()]
    print_table(["Stage", "Holds", ">Lines", "Node 2"], rows)

    print(f"\n{_DRAWINGS.replace('|', '    ')}")
    for drawing in zip(*(line.split("|")[:-1] for line in _DRAWINGS.split("\n")), strict=True):
        image = np.array([[_INK.index(c) * 255 // 4 - 128 for c in row] for row in drawing], np.int8)
        (scores,) = model(image.reshape(1, 8, 8, 1))
        print(f"{scores.argmax()} ({(int(scores.max()) + 128) / 256:.1%})".ljust(12), end="")
    latency = statistics.median(call_times(bound_frame(model).run, 0.05))
    print(f"\n\nOne inference takes {latency * 1e6:.1f} µs. For a model of your own, see `tosajit --help`.")


def _trace(source: Source, options: Options) -> dict[str, str]:
    """What node 2 has become at each stage: its ops or its layers' names, and then the symbol that bears them."""
    from tosajit.dialects.locations import layer_of
    from tosajit.dialects.modules import name_of

    from ..excerpts import is_source, ops_by_node
    from ..loading import load_module
    from ..stages import advance

    def label(stage: str, op: "ir.Operation") -> str:
        return str(layer_of(op) if stage == "named" else name_of(op) if stage == "vector" else op.name)

    module = load_module(source)
    trace = {}
    for stage in ("tfl", "named", "tosa", "kernels", "vector"):
        advance(module, stage, options)
        ops = [op for op in ops_by_node(module)[0, 2] if not is_source(op)]
        trace[stage] = " ".join(label(stage, op) for op in ops)
    return trace | dict.fromkeys(("llvm", "asm"), trace["vector"])
