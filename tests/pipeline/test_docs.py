"""Each program and each command on `model.*` in the docs runs, and prints what the page shows."""

import re

import numpy as np
import pytest
from samples import ROOT

SECTIONS = {
    f"{page.stem}: {section.splitlines()[0]}": blocks
    for page in (ROOT / "README.md", ROOT / "docs" / "guide.md", ROOT / "docs" / "reference.md")
    for section in re.split(r"(?m)^## ", page.read_text())
    if (blocks := re.findall(r"(?s)```(python|sh|console)\n(.*?)```", section))
}


@pytest.mark.parametrize("section", SECTIONS)
def test_examples_run(section, command, tosa_tools):
    np.save("x.npy", np.zeros((1, 8, 8, 1), np.int8))
    for language, text in SECTIONS[section]:
        if language == "python":
            exec(text, {})
        elif language == "sh":
            for line in re.findall(r"(?m)^tosajit (\w+ model\..*)", text):
                command(line)
        else:  # what follows the node's name depends on the CPU, where it is XNNPACK's doing
            first, *rest = text.splitlines()
            printed = command(first.removeprefix("$ tosajit "), status=1).out
            assert [line for line in rest if line != "..." and line.partition("XNNPACK")[0] not in printed] == []
