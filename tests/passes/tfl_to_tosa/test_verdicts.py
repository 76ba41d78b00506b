"""`check` blames a node only for its own faults."""

from models import Model
from test_control_flow import add_if, unary

import tosajit


def refused(content):
    return [node.name for node in tosajit.check(content) if not node.supported]


def test_a_stale_shape_is_not_held_against_the_nodes_that_follow():
    m = Model()
    x = m.add("NEG", m.add("CUSTOM:Odd", m.input((4, 6)), shape=(1, 1)))
    content = m.build(m.add("MEAN", m.add("RESHAPE", x, [24]), [0], keep_dims=False))
    assert refused(content) == ["Odd:0"]
    assert "Odd:0" in tosajit.check(content)[2].reason


def test_nor_one_that_its_input_shows_to_be_stale():
    m = Model()
    x = m.add("CUSTOM:Odd", m.add("NEG", m.input((4, 6)), shape=(1, 6)), shape=(1, 6))
    assert refused(m.build(m.add("RESHAPE", x, [24]))) == ["Odd:1"]


def test_nor_is_a_value_that_might_have_been_a_constant():
    m = Model()
    sizes = m.add("CUSTOM:Odd", m.constant([6, 4]), shape=(2,))
    assert refused(m.build(m.add("RESHAPE", m.input((4, 6)), sizes))) == ["Odd:0"]


def test_nor_against_the_nodes_of_a_subgraph():
    m = Model()
    x = m.add("CUSTOM:Odd", m.input((4, 6)), shape=(1, 1))
    results = add_if(m, m.input((), "bool"), [x], lambda g, x: [g.add("RESHAPE", x, [4, 6])], unary("NEG"))
    assert refused(m.build(*results)) == ["Odd:0"]


def test_a_later_node_is_still_refused_for_its_operator_or_type():
    m = Model()
    x = m.add("CUSTOM:Odd", m.input((4,)), shape=(4,))
    outputs = m.add("CUSTOM:Other", x), m.add("LOGICAL_NOT", x), m.add("RESHAPE", m.input((4,)), [5])
    assert [node.supported for node in tosajit.check(m.build(*outputs))] == [False] * 4
