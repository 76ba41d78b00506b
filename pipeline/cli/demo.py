"""`tosajit demo`."""

import re
import statistics
from collections.abc import Callable
from importlib import resources

import numpy as np

from ..options import Options
from ..runtime import CompiledModel
from ..sources import read_source
from ..timing import bound_frame, call_times
from .output import print_table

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
    rows = [(stage, _STAGES[stage], text.count("\n"), _trace(stage, text)) for stage, text in texts.items()]
    print_table(["Stage", "Holds", ">Lines", "Node 2"], rows)

    print(f"\n{_DRAWINGS.replace('|', '    ')}")
    for drawing in zip(*(line.split("|")[:-1] for line in _DRAWINGS.split("\n")), strict=True):
        image = np.array([[_INK.index(c) * 255 // 4 - 128 for c in row] for row in drawing], np.int8)
        (scores,) = model(image.reshape(1, 8, 8, 1))
        print(f"{scores.argmax()} ({(int(scores.max()) + 128) / 256:.1%})".ljust(12), end="")
    latency = statistics.median(call_times(bound_frame(model).run, 0.05))
    print(f"\n\nOne inference takes {latency * 1e6:.1f} µs. For a model of your own, see `tosajit --help`.")


def _trace(stage: str, text: str) -> str:
    """What node 2 has become at a stage: its ops, then its layers' names, then the symbol that bears them."""
    ops = re.split(r'\n(?= {4}[%"])' if stage == "kernels" else r"\n", text)  # a kernel takes several lines
    lines = "\n".join(op for op in ops if re.search(r"node = 2\b|[a-z]:2\b", op))
    pattern = {
        "tfl": r"tfl\.\w+",
        "named": r"(?!Constant)\b[A-Z]\w+:2\b",
        "tosa": r"= (tosa\.(?!const)\w+)",
        "kernels": r'(?m)^ {4}"(kernel\.\w+)',
    }.get(stage, r"\w+:2\+[\w:+]+")
    return " ".join(dict.fromkeys(re.findall(pattern, lines)))
