"""`tosajit.Delegate` in LiteRT's own interpreter, against that interpreter alone."""

import gc
import sys
import weakref
from pathlib import Path

import ai_edge_litert
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from models import Model
from reference import assert_same, random, resizing
from samples import DIGITS, counter, lookup, recurrent, start_python

import tosajit
from tosajit.passes.tfl_to_tosa import LOWERINGS


def both(content, resolver=OpResolverType.AUTO, **settings):
    """The delegate, an interpreter with it, and one with only the reference kernels."""
    delegate = tosajit.Delegate(**settings)
    ours = Interpreter(model_content=content, experimental_delegates=[delegate], experimental_op_resolver_type=resolver)
    return delegate, ours, Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)


def backends(delegate):
    return [node.backend for node in delegate.nodes]


def through_doubles(m, x):
    """Two nodes that only LiteRT runs."""
    return m.add("CAST", m.add("CAST", x, dtype="float64", shape=x.shape), dtype="float32", shape=x.shape)


def mixed():
    m, shape = Model(), (2, 4)
    weights = m.add("DEQUANTIZE", random((4, 4), "float16"), dtype="float32", shape=(4, 4))
    x = m.add("FULLY_CONNECTED", m.input(shape), weights, None, shape=shape)
    size = m.add("SHAPE", flipped := m.add("NEG", x, shape=shape), dtype="int32", shape=(2,), out_type="INT32")
    y = m.add("FULLY_CONNECTED", through_doubles(m, m.add("ABS", flipped, shape=shape)), weights, None, shape=shape)
    return m.build(m.add("RESHAPE", y, size, shape=shape), x)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_whole_model_at_several_batch_sizes(threads):
    delegate, ours, theirs = both(Path(DIGITS).read_bytes(), threads=threads)
    assert set(backends(delegate)) == {"jit"}
    (detail,) = ours.get_input_details()
    for batch in (1, 5, 1):
        x = random((batch, *detail["shape"][1:]), detail["dtype"], batch)
        assert_same(resizing(ours)(x), resizing(theirs)(x))
    assert ours._get_ops_details()[-1]["op_name"] == "DELEGATE"


@pytest.mark.parametrize("resolver", [OpResolverType.AUTO, OpResolverType.BUILTIN_REF])
def test_partitions_follow_a_resize_and_the_rest_is_explained(resolver):
    delegate, ours, theirs = both(mixed(), resolver)
    assert backends(delegate) == ["jit", "jit", "jit", "litert", "jit", "litert", "litert", "jit", "jit"]
    assert str(delegate).startswith("tosajit took 6 of 9 nodes\n")
    assert "node 5 CAST (Cast:5): " in str(delegate) and "float64" in delegate.nodes[5].reason
    for rows in (2, 7, 2):
        assert_same(resizing(ours)(x := random((rows, 4), seed=rows)), resizing(theirs)(x))


@pytest.mark.parametrize("make", [mixed, recurrent, counter])
def test_invoke_enters_no_python_of_ours(make):
    _, ours, _ = both(make())
    resizing(ours)(random(ours.get_input_details()[0]["shape"]))
    entered = []
    sys.setprofile(lambda frame, event, _: entered.append(frame.f_globals["__name__"]))
    ours.invoke()
    sys.setprofile(None)
    assert set(entered) == {__name__, "ai_edge_litert.interpreter"}


def test_sizes_that_depend_on_data_and_the_nodes_behind_them_are_left():
    m = Model()
    outputs = [m.tensor((4,)), m.tensor((4,), "int32")]
    values, _ = m.add("UNIQUE", m.add("ABS", m.input((4,)), shape=(4,)), outputs=outputs, idx_out_type="INT32")
    delegate, ours, theirs = both(m.build(m.add("NEG", values, shape=(4,))))
    assert backends(delegate) == ["jit", "litert", "litert"]
    for x in np.float32([[1, -1, 2, 1], [3, 1, 2, 1]]):
        assert_same(resizing(ours)(x), resizing(theirs)(x))


def test_outputs_that_are_inputs_constants_or_repeated():
    m = Model()
    y = m.add("NEG", x := m.input((3,)), shape=(3,))
    _, ours, theirs = both(m.build(y, x, y))
    assert_same(resizing(ours)(random(3)), resizing(theirs)(random(3)))


def test_a_variable_tensor_is_litert_s_to_read_and_reset():
    delegate, ours, theirs = both(recurrent())
    assert backends(delegate) == ["jit"]
    for seed in range(4):
        assert_same(resizing(ours)(x := random((1, 3), seed=seed)), resizing(theirs)(x))
        assert_same([ours.get_tensor(1)], [theirs.get_tensor(1)])
        if seed == 1:
            ours.reset_all_variables()
            theirs.reset_all_variables()


def test_a_variable_that_is_read_and_then_written_leaves_all_to_litert():
    m = Model()
    state = m.tensor((3,), variable=True)
    m.add("TANH", y := m.add("ADD", m.input((3,)), state, shape=(3,)), outputs=[state])
    delegate, ours, theirs = both(m.build(y), OpResolverType.BUILTIN_REF)
    assert backends(delegate) == ["litert", "litert"]
    for _ in range(2):
        assert_same(resizing(ours)(random(3)), resizing(theirs)(random(3)))


def test_a_variable_passes_from_partition_to_partition():
    m = Model()
    handle = m.resource(random(2))
    total = m.add("ADD", m.add("READ_VARIABLE", handle, dtype="float32", shape=(2,)), m.input((2,)), shape=(2,))
    m.add("ASSIGN_VARIABLE", handle, y := through_doubles(m, total), outputs=[])
    delegate, ours, theirs = both(m.build(y))
    assert backends(delegate).count("litert") == 2
    for seed in range(3):
        assert_same(resizing(ours)(x := random(2, seed=seed)), resizing(theirs)(x))


@pytest.mark.parametrize("lacking", [None, "MUL", "ASSIGN_VARIABLE"])
def test_signatures_share_a_variable(lacking, monkeypatch):
    monkeypatch.delitem(LOWERINGS, lacking, raising=False)
    delegate, ours, theirs = both(counter(), cache=False)
    reads = {node.backend for node in delegate.nodes if node.operator == "READ_VARIABLE"}
    assert reads == {"litert" if lacking == "ASSIGN_VARIABLE" else "jit"}
    for seed, key in enumerate(["peek", "add", "add", "peek", "add", "peek"]):
        got, want = (each.get_signature_runner(key)(x=random(2, seed=seed))["y"] for each in (ours, theirs))
        assert_same([got], [want])
    for size in (1, 2):
        got, want = (each.get_signature_runner("peek")(x=random(size))["y"] for each in (ours, theirs))
        assert_same([got], [want])


def test_a_failure_names_the_node_and_the_next_run_works():
    _, ours, theirs = both(lookup())
    with pytest.raises(RuntimeError, match=r"tosajit: node 0 \(Gather:0\)"):
        resizing(ours)(random((4, 3)), np.int32([9]))
    inputs = random((4, 3)), np.int32([2])
    assert_same(resizing(ours)(*inputs), resizing(theirs)(*inputs))


def test_shapes_that_do_not_fit_are_an_error():
    _, ours, theirs = both(recurrent())
    with pytest.raises(RuntimeError, match=r"tosajit: .*\n.*RNN"):
        resizing(ours)(random((1, 5)))
    assert_same(resizing(ours)(random((1, 3))), resizing(theirs)(random((1, 3))))


def test_the_code_lives_as_long_as_the_interpreter():
    delegates = [tosajit.Delegate()]
    first, second = (
        Interpreter(model_content=each, experimental_delegates=delegates) for each in (mixed(), recurrent())
    )
    session = weakref.ref(tosajit.delegate._sessions[second])
    delegates.clear()
    del second
    gc.collect()
    assert session() is None
    assert_same(resizing(first)(random((2, 4))), resizing(Interpreter(model_content=mixed()))(random((2, 4))))


def test_a_warm_start_needs_no_mlir():
    code = """if True:
        import sys, tosajit
        from ai_edge_litert.interpreter import Interpreter
        Interpreter(sys.argv[1], experimental_delegates=[tosajit.Delegate()]).allocate_tensors()
        print('mlir' in sys.modules)"""
    assert [start_python(code, DIGITS).communicate()[0] for _ in range(2)][1] == "False\n"


def test_another_litert_is_refused(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="not the known ones"):
        patch.setitem(tosajit.delegate.structures.TYPES, "float32", 2)
        both(recurrent())
    monkeypatch.setattr(ai_edge_litert, "__version__", "2.40.0")
    with pytest.raises(tosajit.Error, match=r"knows the Interpreter of ai-edge-litert 2\.4, found .* 2\.40\.0"):
        both(recurrent())


def test_settings_are_checked_at_once():
    with pytest.raises(tosajit.Error, match="threads"):
        tosajit.Delegate(threads="many")
    with pytest.raises(TypeError, match="signature"):
        tosajit.Delegate(signature="add")
