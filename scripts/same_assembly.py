#!/usr/bin/env python3
"""Show whether two commits generate the same assembly for some models, symbol names aside. Exit with 1 if not.

    scripts/same_assembly.py HEAD~1 models/ --cpu x86-64-v3 --threads 2

Each commit runs in a process of its own, through `tosajit.lower` alone, on the packages that are installed now.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
LISTER = """
import json, sys, tosajit
for model in sys.argv[2:]:
    try:
        answer = {"assembly": tosajit.lower(model, "asm", **json.loads(sys.argv[1]))}
    except tosajit.Error as error:
        answer = {"refusal": str(error)}
    print(json.dumps(answer), flush=True)
"""
SYMBOL = re.compile(r'"(?:[^"\\]|\\.)*"|[A-Za-z_.][\w.$]*')
LABEL = re.compile(rf"^({SYMBOL.pattern}):", re.MULTILINE)
LOCAL_PREFIXES = (".L", "LBB", "LCPI", "Lloh", "Ltmp")


class Line(NamedTuple):
    function: str
    text: str
    anonymous: str
    """The text, with a number for each symbol that the listing defines."""


def lines_of(assembly: str) -> Iterator[Line]:
    """Symbols are numbered as they first appear, so a call to another function is still a difference."""
    defined = set(LABEL.findall(assembly))
    numbers: dict[str, int] = {}

    def numbered(symbol: re.Match[str]) -> str:
        return f"<{numbers.setdefault(symbol[0], len(numbers))}>" if symbol[0] in defined else symbol[0]

    function = "the header"
    for text in map(str.strip, assembly.splitlines()):
        if (label := LABEL.match(text)) and not text.startswith(LOCAL_PREFIXES):
            function = label[1]
        if text and text.split()[0] not in (".file", ".loc"):
            yield Line(function, text, SYMBOL.sub(numbered, text))


def first_difference(old: str, new: str) -> str | None:
    end = Line("the end", "(no more lines)", "")
    for before, after in zip_longest(lines_of(old), lines_of(new), fillvalue=end):
        if before.anonymous != after.anonymous:
            place = " / ".join(dict.fromkeys((before.function, after.function)))
            return f"differs in {place}\n  - {before.text}\n  + {after.text}"
    return None


def models_in(path: Path) -> list[Path]:
    """A .txt file lists paths, relative to itself."""
    if path.is_dir():
        return sorted(path.rglob("*.tflite"))
    if path.suffix == ".txt":
        entries = filter(None, map(str.strip, path.read_text().splitlines()))
        return [model for entry in entries if not entry.startswith("#") for model in models_in(path.parent / entry)]
    if not path.exists():
        sys.exit(f"{path}: no such file")
    return [path]


def export(commit: str | None, folder: Path) -> None:
    """Put the package of a commit, or of the working tree, into a folder, as its own pyproject.toml lays it out."""
    source = ROOT
    if commit is not None:
        source = folder / "source"
        source.mkdir(parents=True)
        archive = subprocess.run(["git", "-C", ROOT, "archive", commit], stdout=subprocess.PIPE)
        if archive.returncode:
            sys.exit(f"{commit}: no such commit")
        subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    project = tomllib.loads((source / "pyproject.toml").read_text())
    for package, place in project["tool"]["setuptools"]["package-dir"].items():
        shutil.copytree(source / place, folder.joinpath(*package.split(".")), dirs_exist_ok=True)


def start_lister(folder: Path, models: list[Path], options: dict[str, Any]) -> subprocess.Popen[str]:
    command = [sys.executable, "-P", "-c", LISTER, json.dumps(options), *map(str, models)]
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def next_answer(lister: subprocess.Popen[str], model: Path) -> dict[str, str]:
    line = lister.stdout.readline() if lister.stdout else ""
    return json.loads(line) if line else sys.exit(f"{model}: the compiler crashed")


def verdict(old: dict[str, str], new: dict[str, str]) -> tuple[bool, str]:
    """Whether the two answers agree, and the words for it."""
    if "refusal" in old and "refusal" in new:
        return True, f"refused by both: {new['refusal'].splitlines()[0]}"
    if "refusal" in old:
        return False, f"refused only by the first: {old['refusal']}"
    if "refusal" in new:
        return False, f"refused only by the second: {new['refusal']}"
    difference = first_difference(old["assembly"], new["assembly"])
    return difference is None, difference or "same"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("models", nargs="+", type=Path, help="files, folders or .txt lists")
    parser.add_argument("--second", metavar="COMMIT", help="by default, the working tree")
    parser.add_argument("--target", help="a triple; by default, this machine")
    parser.add_argument("--cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--opt-level", type=int, default=2)
    arguments = parser.parse_args()
    options = {name: getattr(arguments, name) for name in ("target", "cpu", "threads", "opt_level")}
    models = [model for path in arguments.models for model in models_in(path)]
    if not models:
        sys.exit("found no models")

    different = 0
    with tempfile.TemporaryDirectory() as folder:
        export(arguments.commit, Path(folder, "old"))
        export(arguments.second, Path(folder, "new"))
        with (
            start_lister(Path(folder, "old"), models, options) as old,
            start_lister(Path(folder, "new"), models, options) as new,
        ):
            for model in models:
                same, words = verdict(next_answer(old, model), next_answer(new, model))
                different += not same
                print(f"{model}: {words}", flush=True)
    print(f"{different} of {len(models)} models differ")
    sys.exit(1 if different else 0)


if __name__ == "__main__":
    main()
