"""The little that most scripts ask of a TFLite file. It is cached, since reading the file would slow a warm start."""

from dataclasses import dataclass

from tosajit.dialects.signature import Signature

from .records import Subgraph, Tensor


@dataclass(frozen=True, eq=False)
class Outline:
    """A subgraph as it is seen from outside."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    signatures: tuple[Signature, ...]
    tensors: tuple[tuple[int, Tensor], ...]
    """The inputs and outputs with their indices, except for constants."""

    @staticmethod
    def of(graph: Subgraph) -> "Outline":
        tensors = tuple((i, graph.tensors[i]) for i in graph.inputs + graph.outputs if graph.tensors[i].data is None)
        return Outline(graph.inputs, graph.outputs, tuple(graph.signatures), tensors)
