import numpy as np
import pytest
from micro import needs_micro
from models import Model
from reference import assert_same, random

import tosajit
from tosajit.backends.child import Excerpt
from tosajit.backends.micro import MicroChild
from tosajit.sources import read_source
from tosajit.tflite import reader

pytestmark = needs_micro


def run(content, *inputs):
    """Every node's result."""
    graph, *_ = graphs = reader.read(read_source(content)).subgraphs
    results = tuple(tensor for node in graph.nodes for tensor in node.outputs)
    with MicroChild(graphs) as child:
        return child.run_micro(Excerpt(0, tuple(range(len(graph.nodes))), graph.inputs, results), inputs)


def test_it_is_given_the_shapes_that_the_inputs_lead_to():
    m, x = Model(), random((300, 8), "int8")
    weights = m.constant(random((5, 8), "int8"), q=(0.01, 0))
    dense = m.add("FULLY_CONNECTED", m.input((1, 8), "int8", (0.1, 3)), weights, None, q=(0.3, -5))
    content = m.build(dense, m.add("RELU6", dense, q=(0.1, -128)))
    assert_same(run(content, x), tosajit.compile(content, input_shapes={0: x.shape}, rounding="micro")(x))


def test_a_refusal_has_its_reason():
    m = Model()
    with pytest.raises(tosajit.Error, match=r"tflite-micro failed: .*GELU"):
        run(m.build(m.add("GELU", m.input((4,)))), np.ones(4, np.float32))
