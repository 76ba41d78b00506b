"""The standard TOSA flatbuffer, by way of Arm's `tosa-translate`, which has a newer MLIR and reads our generic form.

The format has no place for unsigned types, quantization or state, but each op has a location, which is opaque text.
So the last op's location carries the function's boundary attributes. Other tools ignore it.
"""

import base64
import math
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path

import numpy as np
from mlir import ir

from tosajit.dialects import boundary
from tosajit.dialects.attributes import to_attribute
from tosajit.dialects.errors import ModelError, UnsupportedError, require
from tosajit.dialects.locations import layers_of, named
from tosajit.dialects.modules import body, create, entry_function, operations, to_text, walk
from tosajit.dialects.names import node_of

from ..host.extras import require_extra
from .probe import refuse_fatal

_BOUNDARY = "tosajit.boundary="
_BOUNDARY_ATTRIBUTES = ("arg_attrs", "res_attrs", "tosajit.signatures")
_VERSION = '#tosa.target_env<specification_version = "1.0", level = none, profiles = [pro_int], extensions = [none]>'
"""Without it the file would claim the 1.1 draft. Nothing else of it is stored."""
_RESERVED = re.compile(r"(layer|TosaInput|TosaOutput)_\d+")  # the serializer's names for other tensors
_HEXADECIMAL_BOOLEANS = re.compile(rb'dense<"0x(\w++)"> : tensor<([\dx]+)xi1>')
_DRAFT_CAST = re.compile(rb'(?m)^( *%\S+ = "?tosa\.cast\b[^:\n<{]*) <?\{input_unsigned = (\w+)\}>?')


def serialize(module: ir.Module) -> bytes:
    """The main function of a module at stage `tosa`, as a TOSA 1.0 file."""
    require_extra("tosa", "a .tosa file")
    with module.context, ir.Location.unknown():
        alone = ir.Module.create()
        alone.operation.attributes["tosa.target_env"] = ir.Attribute.parse(_VERSION)
        function = entry_function(module).clone(ir.InsertionPoint(alone.body)).operation
        function.attributes["sym_name"] = to_attribute("main")
        _separate_results(function)
        _carry_boundary(function)
        _name_ports(function)
        text = _with_booleans(to_text(alone, generic=True).encode(), _one_to_a_byte)
    try:
        return _translate(text, "--serialize", "--retain-graph-input-output-names")
    except subprocess.CalledProcessError as error:
        raise UnsupportedError(f"tosa-tools cannot write this model: {_complaint(error)}") from None


def deserialize(content: bytes) -> bytes:
    """MLIR's generic form. Once that is parsed, `restore` finishes the job."""
    require_extra("tosa", "a .tosa file")
    try:
        text = _translate(
            content, "--deserialize", "--mlir-print-op-generic", "--mlir-print-debuginfo", "--mlir-print-local-scope"
        )
    except subprocess.CalledProcessError as error:
        raise ModelError(
            f"expected a valid .tosa file, found one that tosa-tools refuses: {_complaint(error)}"
        ) from None
    return _with_booleans(text, _eight_to_a_byte)


def _with_booleans(text: bytes, convert: Callable[[np.ndarray, int], np.ndarray]) -> bytes:
    """Over 100 booleans are printed in hexadecimal: as a bit each by our MLIR, and as a byte each by the newer one."""

    def rewrite(match: re.Match[bytes]) -> bytes:
        raw = np.frombuffer(bytes.fromhex(match[1].decode()), np.uint8)
        count = math.prod(map(int, match[2].split(b"x")))
        return b'dense<"0x%b"> : tensor<%bxi1>' % (convert(raw, count).tobytes().hex().encode(), match[2])

    return _HEXADECIMAL_BOOLEANS.sub(rewrite, text)


def _one_to_a_byte(raw: np.ndarray, count: int) -> np.ndarray:
    return np.unpackbits(raw, count=count, bitorder="little")


def _eight_to_a_byte(raw: np.ndarray, count: int) -> np.ndarray:
    return np.packbits(raw, bitorder="little") if raw.size == count else raw


def without_draft_defaults(text: bytes) -> bytes:
    """The 1.1 draft gives CAST an attribute that MLIR 22 does not know. At its default it means nothing."""

    def drop(match: re.Match[bytes]) -> bytes:
        require(match[2] == b"false", "expected TOSA 1.0, found a CAST with input_unsigned, from the 1.1 draft")
        return match[1]

    return _DRAFT_CAST.sub(drop, text)


def restore(module: ir.Module) -> None:
    """Take the layer names and the boundary out of the locations' text."""
    with module.context:
        function = entry_function(module)
        for op in walk(module.operation):
            words = re.findall(r'"([^"]*)"', "".join(layers_of(op)))
            op.location = named(*filter(node_of, words))
            for word in words:
                if word.startswith(_BOUNDARY):
                    _restore_boundary(function, word.removeprefix(_BOUNDARY))
            for block in (block for region in op.regions for block in region.blocks):
                for argument in block.arguments:
                    argument.set_location(ir.Location.unknown())


def _separate_results(function: ir.Operation) -> None:
    """A tensor has one name, so each result must be a tensor of its own, which an op computes."""
    end = operations(body(function))[-1]
    seen = set()
    for position, value in enumerate(end.operands):
        if value in seen or isinstance(value, ir.BlockArgument) or value.owner.name == "tosa.const":
            with ir.InsertionPoint(end):
                end.operands[position] = create("tosa.identity", [value], [value.type]).result
        seen.add(value)


def _carry_boundary(function: ir.Operation) -> None:
    stated = {key: function.attributes[key] for key in _BOUNDARY_ATTRIBUTES if key in function.attributes}
    encoded = base64.b64encode(str(to_attribute(stated)).encode()).decode()
    for last in operations(body(function))[-2:-1]:
        last.location = named(*layers_of(last), _BOUNDARY + encoded)


def _restore_boundary(function: ir.Operation, encoded: str) -> None:
    try:
        carrier = b"module attributes {tosajit.boundary = %b} {}" % base64.b64decode(encoded)
        refuse_fatal(carrier)
        holder = ir.Module.parse(carrier)
        stated = ir.DictAttr(holder.operation.attributes["tosajit.boundary"])
    except (ValueError, KeyError, RuntimeError, ir.MLIRError):
        raise ModelError("the description of its inputs and outputs is damaged") from None
    for key in _BOUNDARY_ATTRIBUTES:
        if key in stated:
            function.attributes[key] = stated[key]


def _name_ports(function: ir.Operation) -> None:
    arguments, results = boundary.ports(function)
    names = _unique(port.name for port in (*arguments, *results))
    for key, ports in (("arg_attrs", arguments), ("res_attrs", results)):
        function.attributes[key] = to_attribute([{"tosa.tensor_name": next(names)} for _ in ports])


def _unique(names: Iterable[str]) -> Iterator[str]:
    taken = {""}
    for name in (name.replace("\0", "") for name in names):
        candidates = (f"{name or 'tensor'}.{repeat}" if repeat else name for repeat in count())
        taken.add(free := next(c for c in candidates if c not in taken and not _RESERVED.fullmatch(c)))
        yield free


def _translate(content: bytes, *options: str) -> bytes:
    launch = "from tosa_tools.tosa_tools_cli.binary_entry_points import tosa_translate as main; exit(main())"
    with tempfile.TemporaryDirectory(prefix="tosajit-") as folder:
        Path(folder, "in").write_bytes(content)
        command = [sys.executable, "-P", "-c", launch, *options, "in", "-o", "out"]
        subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return Path(folder, "out").read_bytes()


def _complaint(error: subprocess.CalledProcessError) -> str:
    lines = (error.stderr + error.stdout).decode(errors="replace").splitlines()
    return next((line[:400] for line in lines if line.strip() and "WARNING" not in line), "it crashed")
