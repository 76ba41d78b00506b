"""What `build` writes for a program that runs without tosajit."""

from dataclasses import replace
from pathlib import Path

from ..host.files import write_file
from ..llvm.standalone import require_operating_system
from ..native.threads import MOST_THREADS
from ..request import Request
from . import python_module
from .built import Built
from .header import header
from .linking import Linker


def write(request: Request, folder: Path, *, python: bool) -> Built:
    """Whatever can be refused without compiling is refused first, and nothing is written until all is made."""
    options = request.recipe.options
    name = str(options.exported)
    require_operating_system(options)
    threads = min(request.threads, MOST_THREADS)
    if python:  # its `Interpreter` takes any `num_threads`
        python_module.require_free(folder, name)
        options = replace(options, threaded=True, most_threads=MOST_THREADS)
    else:
        options = replace(options, most_threads=threads)
    if options.shared:
        Linker.find(options.target)

    recipe = replace(request.recipe, options=options)
    program = recipe.program(request.watch)
    linker = Linker.find(program.target) if options.shared else None  # IR below `tosa` has its own target
    code_name = linker.file_name(name) if linker else f"{name}.o"
    code = linker.link(program, code_name) if linker else program.objects[0]
    if python:
        text_name, text = f"{name}.py", python_module.text(program, recipe, code_name, threads)
    else:
        text_name, text = f"{name}.h", header(program, options, code_name)
    write_file(folder / code_name, code)
    write_file(folder / text_name, text)
    return Built(folder / code_name, folder / text_name, program, threads)
