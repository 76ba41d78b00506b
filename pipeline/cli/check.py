"""`tosajit check`."""

from dataclasses import asdict

import typer

from .. import api
from .arguments import Json, ModelPath, Shapes, SignatureKey, parse_shapes
from .output import print_json, print_table


def check(model: ModelPath, json: Json = False, shape: Shapes = None, signature: SignatureKey = None) -> None:
    """Say for each node whether it compiles, and if not, why. Exit with 1 unless all do."""
    nodes = api.check(model, input_shapes=parse_shapes(shape), signature=signature)
    supported = sum(node.supported for node in nodes)
    if json:
        print_json({"nodes": [asdict(node) for node in nodes]})
    else:
        rows = []
        for node in nodes:
            how = f"yes, with tosa.custom {', '.join(node.custom_ops)}" if node.custom_ops else "yes"
            rows.append((node.index, node.operator, node.name, how if node.supported else f"no: {node.reason}"))
        print_table([">Node", "Operator", "Layer", "Supported"], rows)
        print(f"\n{supported} of {len(nodes)} nodes are supported")
    raise typer.Exit(0 if supported == len(nodes) else 1)
