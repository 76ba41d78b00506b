import numpy as np
import pytest
from models import Model
from reference import assert_matches, assert_same, litert, random

import tosajit


def like(m, *refs):
    return [m.tensor(ref.shape, ref.dtype, ref.q) for ref in refs]


def function(m, refs, compute):
    """A subgraph that takes tensors like `refs`. Returns its index."""
    g = m.subgraph()
    return g.returns(*compute(g, *(g.input(ref.shape, ref.dtype, ref.q) for ref in refs)))


def add_if(m, condition, operands, then, otherwise, results=None):
    branches = {
        "then_subgraph_index": function(m, operands, then),
        "else_subgraph_index": function(m, operands, otherwise),
    }
    return m.add("IF", condition, *operands, outputs=like(m, *(results or operands)), **branches)


def add_while(m, operands, condition, body):
    graphs = {
        "cond_subgraph_index": function(m, operands, condition),
        "body_subgraph_index": function(m, operands, body),
    }
    return m.add("WHILE", *operands, outputs=like(m, *operands), **graphs)


def below(limit):
    return lambda g, i, *_: [g.add("LESS", i, g.constant(limit, i.dtype), dtype="bool")]


def plus_one(g, i):
    return g.add("ADD", i, g.constant(1, i.dtype))


def unary(operator):
    return lambda g, x: [g.add(operator, x, shape=x.shape)]


def tosa_text(content):
    return str(tosajit.lower(tosajit.load(content), to="tosa"))


@pytest.mark.parametrize("condition", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_if(condition, dtype):
    m = Model()
    results = add_if(m, m.input((1,), "bool"), [m.input((2, 3), dtype)], unary("NEG"), lambda g, x: [x])
    x = random((2, 3), dtype)
    assert_matches(m.build(*results), np.array([condition]), x << 33 if dtype == "int64" else x)


def test_a_constant_condition_picks_its_branch():
    m = Model()
    content = m.build(*add_if(m, m.constant(False), [m.input((4,))], unary("NEG"), unary("TANH")))
    assert_matches(content)
    assert "cond_if" not in tosa_text(content)


def test_branches_of_different_sizes_are_refused():
    m = Model()
    results = add_if(m, m.input((), "bool"), [m.input((4,))], unary("NEG"), lambda g, x: [g.add("TILE", x, [2])])
    with pytest.raises(tosajit.Error, match=r"node 0 IF .*a size that depends on data"):
        tosajit.compile(m.build(*results))


@pytest.mark.parametrize(("start", "dtype"), [(0, "int32"), (9, "int32"), (2, "int64")])
def test_while_with_a_count_from_the_input(start, dtype):
    def body(g, i, x, weights):
        return [plus_one(g, i), g.add("TANH", g.add("FULLY_CONNECTED", x, weights, None)), weights]

    m = Model()
    operands = [m.input((), dtype), m.input((2, 5)), m.constant(random((5, 5)))]
    assert_matches(m.build(*add_while(m, operands, below(5), body)[:2]), np.array(start, dtype), random((2, 5)))


def test_values_that_swap_places():
    """LiteRT copies the results back one by one, and so overwrites `a` before it has become `b`."""
    m, a, b = Model(), random(9), random(9, seed=1)
    operands = [m.constant(0), m.input((9,)), m.input((9,))]
    results = add_while(m, operands, below(3), lambda g, i, a, b: [plus_one(g, i), g.add("ADD", a, b), a])
    assert_same(tosajit.compile(m.build(*results[1:]))(a, b), [3 * a + 2 * b, 2 * a + b])


def test_nested_control_flow():
    def inner(g, j, x, y):
        odd = g.add("EQUAL", g.add("FLOOR_MOD", j, 2), 1, dtype="bool")
        return [plus_one(g, j), *add_if(g, odd, [g.add("ADD", x, y, shape=x.shape)], unary("NEG"), unary("SIN")), y]

    def outer(g, i, x, y):
        return [plus_one(g, i), add_while(g, [i, x, y], below(4), inner)[1], y]

    m = Model()
    assert_matches(m.build(add_while(m, [m.constant(0), m.input((6,)), m.input((6,))], below(3), outer)[1]))


def growing(count):
    def body(g, i, x):
        return [plus_one(g, i), g.add("CONCATENATION", x, g.add("SLICE", x, g.add("RESHAPE", i, [1]), [1]), axis=0)]

    m = Model()
    start = m.input((), "int32") if count is None else m.constant(0)
    return m.build(add_while(m, [start, m.input((2,))], below(count or 3), body)[1])


def test_a_loop_whose_sizes_follow_its_counter_is_unrolled():
    assert assert_matches(growing(5))[0].shape == (7,)


def test_unrolling_is_bounded(monkeypatch):
    monkeypatch.setattr(tosajit.limits, "unrolled_steps", 20)
    with pytest.raises(tosajit.Error, match="unrolled_steps"):
        tosajit.compile(growing(2**31 - 1))


def test_growth_for_an_unknown_count_is_refused():
    with pytest.raises(tosajit.Error, match=r"WHILE .*a size that depends on data"):
        tosajit.compile(growing(None))


def test_an_endless_loop_stays_a_loop():
    m = Model()
    content = m.build(*add_while(m, [m.input((3,))], lambda g, x: [g.constant(True)], unary("NEG")))
    assert tosa_text(content).count("tosa.while_loop") == 1


def test_only_the_unsupported_node_in_a_body_is_listed():
    m = Model()
    operands = [m.constant(0), m.input((3,))]
    results = add_while(m, operands, below(10**9), lambda g, i, x: [plus_one(g, i), g.add("CUSTOM:Odd", x, shape=(3,))])
    assert [node.name for node in tosajit.check(m.build(*results)) if not node.supported] == ["g2/Odd:1"]


def add_composite(m, x, subgraph):
    options = {"name": "test", "composite_attributes": [0], "decomposition_subgraph_index": subgraph}
    return m.add("STABLEHLO_COMPOSITE", x, shape=x.shape, **options)


def test_composite():
    m = Model()
    x = m.input((2, 3))
    swish = function(m, [x], lambda g, x: [g.add("MUL", x, g.add("LOGISTIC", x), shape=x.shape)])
    assert_matches(m.build(add_composite(m, add_composite(m, x, swish), swish)))


@pytest.mark.parametrize(("subgraph", "reason"), [(0, "calls itself"), (7, "does not exist")])
def test_bad_calls(subgraph, reason):
    m = Model()
    with pytest.raises(tosajit.Error, match=reason):
        tosajit.compile(m.build(add_composite(m, m.input((2,)), subgraph)))


def handle(m, name="total"):
    return m.add("VAR_HANDLE", dtype="resource", container="", shared_name=name)


def read(m, resource, like):
    return m.add("READ_VARIABLE", resource, dtype=like.dtype, q=like.q, shape=like.shape)


def accumulate(m, x, resource=None):
    resource = resource or handle(m)
    total = m.add("ADD", read(m, resource, x), x, shape=x.shape)
    m.add("ASSIGN_VARIABLE", resource, total, outputs=[])
    return total


def initialize(m, values, q=None):
    g = m.subgraph()
    g.add("ASSIGN_VARIABLE", handle(g), g.constant(values, q=q), outputs=[])
    m.add("CALL_ONCE", outputs=[], init_subgraph_index=g.index)


@pytest.mark.parametrize(("dtype", "q"), [("float32", None), ("int8", (1, 4)), ("uint8", (1, 130)), ("int64", None)])
def test_a_variable_lives_from_call_to_call(dtype, q):
    m = Model()
    initialize(m, random((2, 3), dtype, seed=9), q)
    assert_matches(m.build(accumulate(m, m.input((2, 3), dtype, q))), calls=4)


def test_a_variable_that_is_assigned_before_it_is_read():
    m = Model()
    x, resource = m.input((4,)), handle(m)
    m.add("ASSIGN_VARIABLE", resource, random(4), outputs=[])
    assert_matches(m.build(accumulate(m, x, resource), read(m, resource, x)), calls=2)


def test_a_variable_in_one_branch():
    m = Model()
    initialize(m, random(3))
    condition, x = m.input((), "bool"), m.input((3,))
    results = add_if(m, condition, [x], lambda g, x: [accumulate(g, x)], unary("NEG"))
    assert_matches(m.build(*results, read(m, handle(m), x)), calls=8)


def test_a_variable_whose_handle_passes_through_a_loop():
    m = Model()
    initialize(m, random(3))
    operands = [m.constant(0), x := m.input((3,)), resource := handle(m)]
    results = add_while(m, operands, below(3), lambda g, i, x, r: [plus_one(g, i), accumulate(g, x, r), r])
    assert_matches(m.build(results[1], read(m, resource, x)), calls=3)


def test_a_variable_tensor_in_a_loop():
    """LiteRT loses the variable tensors of a subgraph, so it gets the body alone and is called for each step."""

    def add_rnn(g, x):
        operands = random((3, 3), seed=1), random((3, 3), seed=2), random(3), g.tensor((1, 3), variable=True)
        return g.add("RNN", x, *operands, fused_activation_function="TANH")

    m, alone = Model(), Model()
    _, y = add_while(m, [m.constant(0), m.input((1, 3))], below(2), lambda g, i, x: [plus_one(g, i), add_rnn(g, x)])
    ours, step = tosajit.compile(m.build(y)), litert(alone.build(add_rnn(alone, alone.input((1, 3)))))
    for x in random((3, 1, 3)):
        assert_same(ours(x), step(*step(x)))


def test_a_variable_keeps_its_shape():
    m = Model()
    initialize(m, random(3))
    m.add("ASSIGN_VARIABLE", handle(m), x := m.input((4,)), outputs=[])
    with pytest.raises(tosajit.Error, match=r"ASSIGN_VARIABLE .*a size that depends on data"):
        tosajit.compile(m.build(x))


def test_signatures_share_their_variables():
    peek = Model()
    add = peek.subgraph()
    initialize(add, np.float32([10, 20]))
    add.returns(total := accumulate(add, x := add.input((2,))))
    add.signature("add", {"x": x}, {"total": total})
    gain = peek.input((2,))
    peek.signature("peek", {"gain": gain}, {"y": (y := peek.add("MUL", read(peek, handle(peek), gain), gain))})
    content = peek.build(y)
    assert tosajit.compile(content, signature="peek")(np.float32([2, 3]))[0].tolist() == [20, 60]
    add, peek = map(tosajit.Interpreter(model_content=content).get_signature_runner, ("add", "peek"))
    assert add(x=np.float32([1, 2]))["total"].tolist() == [11, 22]
    assert peek(gain=np.float32([2, 3]))["y"].tolist() == [22, 66]
    assert add(x=np.float32([1, 2]))["total"].tolist() == [12, 24]


@pytest.mark.parametrize("reads", ["nothing", "before", "after"])
def test_a_loop_that_replaces_one_row_in_each_step(reads):
    def body(g, i, rows, row):
        updated = g.add("DYNAMIC_UPDATE_SLICE", rows, row, g.add("PACK", i, 0, values_count=2), shape=rows.shape)
        total = row if reads == "nothing" else g.add("SUM", rows if reads == "before" else updated, [0], keep_dims=True)
        return [plus_one(g, i), updated, g.add("ADD", total, row, shape=row.shape)]

    m, rows, row = Model(), random((4, 9)), random((1, 9), seed=1)
    results = add_while(m, [m.constant(0), m.input(rows.shape), m.input(row.shape)], below(4), body)
    got = tosajit.compile(m.build(*results[1:]))(rows, row)
    for i in range(4):
        before, rows = rows, np.concatenate([rows[:i], row, rows[i + 1 :]])
        row = row + {"nothing": row, "before": before.sum(0), "after": rows.sum(0)}[reads]
    assert_same(got, [rows, row])


def keras_loop(steps, room=None, gap=1):
    """As the converter writes a recurrent layer: each result is stored by SLICE, SLICE and CONCATENATION."""

    def body(g, i, h, results, xs):
        h = g.add(
            "TANH", g.add("ADD", g.add("FULLY_CONNECTED", h, random((3, 3)), None), g.add("GATHER", xs, i, axis=0))
        )
        size = g.add("CONCATENATION", g.add("RESHAPE", i, [1]), [-1, -1], axis=0)
        head = g.add("SLICE", results, [0, 0, 0], size)
        start = g.add("CONCATENATION", g.add("EXPAND_DIMS", g.add("ADD", i, gap), 0), [0, 0], axis=0)
        tail = g.add("SLICE", results, start, [-1, -1, -1])
        return [plus_one(g, i), h, g.add("CONCATENATION", head, g.add("EXPAND_DIMS", h, 0), tail, axis=0), xs]

    m = Model()
    results = m.add("FILL", [room or steps, 2, 3], 0.0, shape=(room or steps, 2, 3))
    operands = [m.constant(0), m.constant(random((2, 3))), results, m.input((steps, 2, 3))]
    return m.build(add_while(m, operands, below(steps), body)[2])


def test_a_keras_loop_stays_a_loop():
    short, long = keras_loop(20), keras_loop(800)
    assert tosa_text(long).count("tosa.while_loop") == 1
    assert tosa_text(long).count("\n") == tosa_text(short).count("\n")
    assert_matches(short)
    assert_matches(long)


def test_a_keras_loop_that_leaves_its_list_fails():
    with pytest.raises(tosajit.Error, match=r"\(g2/Concat:13\): an index is out of range"):
        tosajit.compile(keras_loop(5, room=3))(random((5, 2, 3)))


def test_slices_that_make_a_list_grow_are_unrolled():
    assert assert_matches(keras_loop(3, gap=0))[0].shape == (6, 2, 3)
