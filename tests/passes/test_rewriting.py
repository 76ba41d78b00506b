"""Rewrites of TOSA, and the builder that they use."""

from random import Random

import numpy as np
import pytest
from models import Model
from reference import assert_matches, assert_same, random

import tosajit
from tosajit import tosa

X = random((1, 4, 4, 2))


def chain(dtype="float32"):
    """-|x|"""
    m = Model()
    return m.build(m.add("NEG", m.add("ABS", m.input(X.shape, dtype))))


def top_k():
    m = Model()
    outputs = [m.tensor(), m.tensor(dtype="int32")]
    return m.build(*m.add("TOPK_V2", m.input((2, 40)), 5, outputs=outputs))


def rewritten(function, name="abs"):
    return tosajit.compile(chain(), passes=["tfl-to-tosa", tosa.rewrite(name)(function)])


def test_new_ops_replace_the_old_and_keep_its_layer():
    module = tosajit.lower(chain())
    tosajit.run_passes(module, [tosa.rewrite("tosa.abs")(lambda op: tosa.exp(op.inputs[0]) + 1)])
    assert_same(tosajit.compile(module)(X), [-np.exp(X) - 1])
    assert "tosa.abs" not in str(module) and "tosa.exp" in tosajit.lower(module, node="Abs:0")


def test_new_ops_may_follow_the_old():
    assert_same(rewritten(lambda op: op.outputs[0] * 2)(X), [-2 * abs(X)])


def test_a_pattern_of_two_ops():
    def without_abs(op):
        source = op.producer()
        assert (source.name, source.layer, source.producer()) == ("abs", "Abs:0", None)
        assert op.inputs[1].data.tolist() == [0]
        return source.inputs[0]

    assert_same(rewritten(without_abs, "negate")(X), [X])


def test_giving_up_or_failing_leaves_nothing_behind():
    module = tosajit.lower(chain())
    before = str(module)
    tosa.rewrite("abs")(lambda op: (tosa.exp(op.inputs[0]), None)[1])(module)
    with pytest.raises(ZeroDivisionError) as raised:
        tosa.rewrite("abs")(lambda op: (tosa.exp(op.inputs[0]), 1 / 0))(module)
    assert str(module) == before and "Abs:0" in raised.value.__notes__[0]


def test_inside_a_loop():
    seen = []
    swap = tosa.rewrite("add")(lambda op: seen.append(op) or op.inputs[1] + op.inputs[0])
    assert_matches(top_k(), passes=["tfl-to-tosa", swap])
    assert seen


@pytest.mark.parametrize("upstream", ["cse", "canonicalize"])
def test_loops_survive_upstream_passes(upstream):
    assert "tosa.while_loop" in str(tosajit.lower(top_k()))
    assert_matches(top_k(), passes=["tfl-to-tosa", upstream])


def test_a_convolution():
    weights = random((2, 3, 3, 2), seed=1)
    windows = [tosa.Window(3, before=1, after=1)] * 2
    model = rewritten(lambda op: tosa.conv2d(op.inputs[0], tosa.constant(weights), None, windows))
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(X, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
    assert_same(model(X), [-np.einsum("nhwcyx,oyxc->nhwo", patches, weights)])


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda op: tosa.reshape(op.inputs[0], (32,)), r"type f32\[1, 4, 4, 2\], found f32\[32\]"),
        (lambda op: tosa.cast(op.inputs[0], "i32"), "found i32"),
        (lambda op: tosa.cast(op.inputs[0], "float"), "found 'float'"),
        (lambda op: op.inputs * 2, "expected 1 result, found 2"),
        (lambda op: X, "found ndarray"),
        (lambda op: op.attributes["min_vall"], "found 'min_vall'"),
        (lambda op: op.producer(3), "expected an input from 0 to 0"),
        (lambda op: op.inputs[0] + np.ones(5), "cannot broadcast"),
        (lambda op: tosa.constant(1.0) & 1, "bitwise_and cannot take f32 and f32"),
        (lambda op: op.inputs[0] + "one", "expected a tensor or numbers"),
        (lambda op: tosa.cast(op.inputs[0], "i32") * 0.5, "i32 cannot hold 0.5"),
        (lambda op: tosa.clamp(tosa.cast(op.inputs[0], "i8"), 0, 1000), "i8 cannot hold"),
        (lambda op: tosa.clamp(op.inputs[0], lo=0, high=1), "unexpected keyword argument 'lo'"),
        (lambda op: op.inputs[0] if op.inputs[0] > 0 else None, "no truth value"),
        (lambda op: tosa.cast(tosa.cast(op.inputs[0], "i8") + 1, "f32"), "expected valid TOSA"),
    ],
)
def test_a_mistake_names_the_layer(function, reason):
    with pytest.raises(tosajit.Error, match=f"Abs:0: .*{reason}"):
        rewritten(function)


@pytest.mark.parametrize("use", [lambda op: op.inputs[0], lambda op: op.outputs[0] + 1, lambda op: op.producer()])
def test_what_is_kept_from_another_call_is_refused(use):
    kept = []
    rewritten(kept.append)
    with pytest.raises(tosajit.Error, match=r"Abs:0: .*kept from another"):
        rewritten(lambda _: use(kept[0]))
    with pytest.raises(tosajit.Error, match="kept from another"):
        kept[0].inputs[0] + 1
    with pytest.raises(tosajit.Error, match="from inside a rewrite"):
        tosa.exp(kept[0].inputs[0])


def test_a_constant_may_be_kept():
    kept = []

    def scaled(op):
        kept.append(tosa.constant(X))
        return op.inputs[0] * kept[0]

    for _ in range(2):
        assert_same(rewritten(scaled)(X), [-X * X])


def test_a_wrong_name_or_stage():
    with pytest.raises(tosajit.Error, match=r"clamp.* found \['clmap'\]"):
        tosa.rewrite("clmap")
    with pytest.raises(tosajit.Error, match="after tfl-to-tosa, found stage tfl"):
        tosajit.compile(chain(), passes=[tosa.rewrite("abs")(lambda op: None)])


def test_no_arguments_abort_the_builder(turns=3000, seed=0):
    """Calls that work, with some arguments swapped for others at random."""
    rng = Random(seed)
    built = []

    def attempt(op):
        x = op.inputs[0]
        small, rows = tosa.cast(x, "i8"), tosa.reshape(x, (2, 4, 4))
        indices = tosa.cast(tosa.reshape(x, (2, 16)), "i32")
        windows = [tosa.Window(2)] * 2
        calls = [
            *((f, x) for f in (tosa.abs, tosa.exp, tosa.floor, tosa.dequantize)),
            *(
                (f, x, x)
                for f in (tosa.pow, tosa.equal, tosa.Tensor.__mul__, tosa.Tensor.__and__, tosa.Tensor.__rshift__)
            ),
            *((f, x, (1, 2, 2, 8)) for f in (tosa.reshape, tosa.tile, tosa.broadcast_to)),
            *((f, x, 1) for f in (tosa.argmax, tosa.reverse)),
            *((f, x, x, None, windows, (0, 0)) for f in (tosa.conv2d, tosa.depthwise_conv2d)),
            (tosa.max_pool2d, x, windows),
            (tosa.avg_pool2d, small, windows, 0),
            (tosa.cast, x, "i8"),
            (tosa.constant, X, "f32"),
            (tosa.clamp, small, 0, 1),
            (tosa.concat, [x, x], 0),
            (tosa.gather, rows, indices),
            (tosa.scatter, rows, tosa.slice(indices, (0, 0), (2, 4)), rows),
            (tosa.matmul, rows, rows, (0, 0)),
            (tosa.pad, x, [(0, 1)] * 4, 0),
            (tosa.reduce, "sum", x, [1]),
            (tosa.rescale, small, 1 << 30, 30, "i8"),
            (tosa.select, x > 0, x, x),
            (tosa.slice, x, (0, 0, 0, 0), (1, 2, 2, 1)),
            (tosa.table, small, np.zeros(256)),
            (tosa.transpose, x, (0, 2, 1, 3)),
        ]
        others = [value for _, *values in calls for value in values]
        others += [-1, 2**40, 2**70, np.nan, (), "i48", "i64", "i1", "index", [tosa.Window(9, 3, 2, -1, 7)] * 2]
        others += [tosa.constant(value) for value in (1, 1.0, True, np.zeros((0, 2)), np.ones((2, 2, 2, 2), np.int8))]
        others += [tosa.cast(x, element) for element in ("i1", "i16", "i32", "i64")]
        for _ in range(turns):
            function, *arguments = rng.choice(calls)
            arguments = [rng.choice(others) if rng.random() < 0.3 else value for value in arguments]
            if function.__name__.startswith("__") and not isinstance(arguments[0], tosa.Tensor):
                continue
            try:
                built.append(function(*arguments))
            except tosajit.Error:
                continue
            if len(others) < 300:
                others.append(built[-1])

    assert_same(rewritten(attempt)(X), [-abs(X)])
    assert len(built) > turns // 4
