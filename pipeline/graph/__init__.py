"""`tosajit.Graph`: nodes and tensors to query and edit. They are plain records, so no edit can reach MLIR unchecked."""

from .graph import Graph
from .handles import Node, Tensor
