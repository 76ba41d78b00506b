"""The docs and pyproject.toml keep up with the code."""

import re
import runpy
import tomllib

import pytest
from samples import ROOT

import tosajit
from tosajit import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_table_of_operators_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "list_operators.py"))
    assert script["PAGE"].read_text() == script["page"](), "run scripts/list_operators.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text())
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose)
    assert [link for link in links if not leads_somewhere(page.parent / (link[0] or page.name), link[1])] == []


def leads_somewhere(path, anchor):
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor and path.exists() else ()
    return path.exists() and anchor in ("", *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings))


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_whole_interface_is_documented():
    commands = [f"tosajit {command.callback.__name__}" for command in cli.app.registered_commands]
    text = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in (*tosajit.__all__, *commands) if f"`{name}" not in text] == []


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
