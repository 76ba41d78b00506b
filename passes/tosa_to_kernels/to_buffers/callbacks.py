"""The `tosa.custom` that calls a user's NumPy function."""

from mlir import ir

from tosajit.dialects.attributes import from_attribute
from tosajit.dialects.errors import UnsupportedError, require
from tosajit.dialects.kernel import Builder, Callback, Ref

from .registry import Op


def callback(builder: Builder, op: Op, operands: list[Ref]) -> list[Ref]:
    """A kernel writes one tensor. So the first calls the function, and each further one follows it to take a result."""
    try:
        node = from_attribute(ir.Attribute.parse(op["implementation_attrs"]))["node"]
    except (ir.MLIRError, LookupError, TypeError):
        raise UnsupportedError(f"expected a dictionary with a node, found {op['implementation_attrs'][:200]}") from None
    require(all(isinstance(x, Ref) for x in operands), "expected tensors as its operands")
    inputs = [builder.contiguous(x) for x in operands]
    results = [Ref.new(view.element, view.shape) for view in op.results]
    for position, output in enumerate(results):
        computation = Callback(node, position)
        read = results[:1] if position else inputs
        problem = computation.problem(read, output)
        require(not problem, problem)
        builder.kernel(computation, {str(i): x for i, x in enumerate(read)}, output)
    return results
