"""Whether Python can read all that a module holds. MLIR allows names and attributes on which its bindings fail."""

import re
from contextlib import suppress

from mlir import ir

from tosajit.dialects.attributes import attributes_of, from_attribute
from tosajit.dialects.errors import ModelError, UnsupportedError
from tosajit.dialects.modules import walk


def require_legible(module: ir.Module) -> None:
    """The bindings may also abort, so for a file this runs in the probe first."""
    text = module.operation.get_asm(binary=True, large_elements_limit=0, enable_debug_info=True, use_local_scope=True)
    try:
        re.sub(rb"\\\\|\\([0-9A-F]{2})", lambda escape: bytes.fromhex((escape[1] or b"").decode()), text).decode()
    except UnicodeError:
        raise ModelError("expected valid MLIR, found a name in it that is not UTF-8") from None
    for op in (module.operation, *walk(module.operation)):
        try:
            for attribute in _attributes(op):
                with suppress(UnsupportedError):  # which says more where the attribute is used
                    from_attribute(attribute)
        except (TypeError, ValueError, RuntimeError, OverflowError) as error:
            raise ModelError(f"{op.name} has an attribute that cannot be read: {str(error)[:200]}") from None


def _attributes(op: ir.Operation) -> list[ir.Attribute]:
    """Its own, but for constants; the encodings in its types; and those that a custom op holds as text."""
    found = [attribute for _, attribute in op.attributes.items() if not isinstance(attribute, ir.DenseElementsAttr)]
    arguments = [argument for region in op.regions for block in region.blocks for argument in block.arguments]
    types = [value.type for value in (*op.results, *arguments) if isinstance(value.type, ir.RankedTensorType)]
    found += [tensor.encoding for tensor in types if tensor.encoding is not None]
    if op.name == "tosa.custom":
        with suppress(ir.MLIRError):
            found.append(ir.Attribute.parse(attributes_of(op)["implementation_attrs"], op.context))
    return found
