"""The docs and pyproject.toml keep up with the code."""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from samples import DIGITS

import tosajit
from tosajit import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = ["README.md", *(f"docs/{name}.md" for name in ("interface", "interpreter", "profiling", "names", "formats"))]
RUNNABLE += ["docs/inputs.md"]


def test_the_table_of_operators_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "list_operators.py"))
    assert script["PAGE"].read_text() == script["page"](), "run scripts/list_operators.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text())
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_whole_interface_is_documented():
    commands = [f"tosajit {command.callback.__name__}" for command in cli.app.registered_commands]
    text = (ROOT / "docs" / "interface.md").read_text()
    assert [name for name in (*tosajit.__all__, *commands) if f"`{name}" not in text] == []


@pytest.mark.parametrize("page", RUNNABLE)
def test_examples_in_the_docs_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DIGITS, "model.tflite")
    np.save("x.npy", np.zeros((1, 8, 8, 1), np.int8))
    text = (ROOT / page).read_text()
    programs = re.findall(r"(?s)```python\n(.*?)```", text)
    commands = re.findall(r"(?m)^tosajit (\w+ model\..*)", text)
    assert programs or commands
    for program in programs:
        exec(program, {})
    for command in commands:
        with pytest.raises(SystemExit, match=r"^0$"):
            cli.main(shlex.split(command, comments=True))


def test_the_wheel_gets_every_package_and_data_file():
    stated = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    packages, data = set(), set()
    for name, folder in stated["package-dir"].items():
        for file in (ROOT / folder).rglob("*.*"):
            package = ".".join([name, *file.parent.relative_to(ROOT / folder).parts])
            if file.suffix == ".py":
                packages.add(package)
            elif file.suffix != ".pyc" and not any(map(file.match, stated["package-data"].get(package, ()))):
                data.add(file)
    assert (packages, data) == (set(stated["packages"]), set())
