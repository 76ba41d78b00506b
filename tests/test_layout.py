"""Each part imports only from those below it, and no module imports itself by way of others."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from samples import ROOT

ORDER = """cli interpreter delegate tosa api graph deploy tools backends request runtime model state recipe compiler
formats cache tflite native llvm program sources bundles fields options foreign host passes dialects""".split()  # noqa: SIM905
"""docs/architecture.md says what each is."""


def modules():
    for folder, package in (("pipeline", ""), ("passes", ".passes"), ("dialects", ".dialects")):
        for path in (ROOT / folder).rglob("*.py"):
            yield f"tosajit{package}." + ".".join(path.relative_to(ROOT / folder).with_suffix("").parts), path


PATHS = dict(modules())


def imports(module):
    """Those inside functions and those for type checking too."""
    for node in ast.walk(ast.parse(PATHS[module].read_text())):
        if isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for alias in node.names:
                names = f"{base}.{alias.name}", f"{base}.{alias.name}.__init__", base, f"{base}.__init__"
                yield from [name for name in names if name in PATHS][:1]
        elif isinstance(node, ast.Import):
            assert not any(alias.name.startswith("tosajit") for alias in node.names)


def rank(module):
    part = module.split(".")[1]
    return -1 if part in ("__init__", "__main__") else ORDER.index(part)


def test_each_part_imports_only_from_below():
    assert [(module, other) for module in PATHS for other in imports(module) if rank(other) < rank(module)] == []


def test_there_is_no_cycle():
    graph = {module: list(imports(module)) for module in PATHS}
    assert set(TopologicalSorter(graph).static_order()) == set(PATHS)


def test_the_manual_shows_the_same_order():
    listing = (ROOT / "docs" / "architecture.md").read_text().split("## Layout")[1].split("```")[1]
    assert [line.split()[0].removesuffix("/").removesuffix(".py") for line in listing.splitlines()[1:]] == ORDER
