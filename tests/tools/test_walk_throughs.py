"""Each command and program in the walk-throughs runs, and prints what the page shows."""

import re
from pathlib import Path

import numpy as np
import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["slow-node", "wrong-node", "writing-a-pass", "tosa", "backends"])
def test_walk_through(page, command, tosa_tools):
    np.save("x.npy", np.zeros((1, 8, 8, 1), np.int8))
    blocks = re.findall(r"(?s)```(\w+)\n(.*?)```", (DOCS / f"{page}.md").read_text())
    assert {"sh", "python"} <= {language for language, _ in blocks}
    for language, text in blocks:
        first, *rest = text.splitlines()
        if language == "python":
            exec(text, {})
        elif language == "sh":
            for line in (first, *rest):
                command(line.removeprefix("tosajit "))
        else:  # what follows the node's name depends on the CPU, where it is XNNPACK's doing
            printed = command(first.removeprefix("$ tosajit "), status=1).out
            assert [line for line in rest if line != "..." and line.partition("XNNPACK")[0] not in printed] == []
