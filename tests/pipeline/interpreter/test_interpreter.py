"""`Interpreter`, call for call against LiteRT's."""

import ctypes.util
import inspect
from importlib.metadata import version

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from models import Model
from reference import assert_same, random
from samples import DIGITS, counter, dense, difference, lookup, recurrent, unsupported

import tosajit
from tosajit.tflite import reader

X = random((1, 8), "int8")


def assert_equal(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert_equal(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_equal(*pair)
    elif isinstance(theirs, np.ndarray):
        assert_same([ours], [theirs])
    else:
        assert ours == theirs


class Both:
    """Makes each call on ours and on LiteRT's, and checks that they return the same or raise the same type."""

    def __init__(self, ours, theirs):
        self.ours, self.theirs = ours, theirs

    def __getattr__(self, name):
        return Both(getattr(self.ours, name), getattr(self.theirs, name))

    def __call__(self, *arguments, **named):
        ours, theirs = self.ours(*arguments, **named), self.theirs(*arguments, **named)
        if callable(theirs) or isinstance(theirs, litert.Interpreter):
            return Both(ours, theirs)
        assert_equal(ours, theirs)
        return ours

    def fails(self, *arguments, **named):
        with pytest.raises((ValueError, RuntimeError)) as theirs:
            self.theirs(*arguments, **named)
        with pytest.raises(theirs.type) as ours:
            self.ours(*arguments, **named)
        assert isinstance(ours.value, tosajit.Error)
        return str(ours.value)


INTERPRETER = Both(tosajit.Interpreter, litert.Interpreter)


def both(content, **options):
    return INTERPRETER(
        model_content=content, experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF, **options
    )


def run(interpreter, *inputs):
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def sparse():
    m = Model()
    weights = m.tensor((2, 3), data=np.float32([1, 2]).tobytes())
    rows, columns, sparsity = schema.DimensionMetadataT(), schema.DimensionMetadataT(), schema.SparsityParametersT()
    rows.denseSize, columns.format = 2, schema.DimensionType.SPARSE_CSR
    columns.arraySegmentsType = columns.arrayIndicesType = schema.SparseIndexVector.Int32Vector
    columns.arraySegments, columns.arrayIndices = schema.Int32VectorT(), schema.Int32VectorT()
    columns.arraySegments.values, columns.arrayIndices.values = [0, 1, 2], [2, 0]
    sparsity.traversalOrder, sparsity.dimMetadata = [0, 1], [rows, columns]
    m.graph.tensors[weights.index].sparsity = sparsity
    return m.build(m.add("DENSIFY", weights, shape=(2, 3)))


def of_every_type():
    m = Model()
    types = ["bool", "uint8", "int16", "int32", "int64", "float16", "float64", "complex64", "string", "int4"]
    return m.build(*(m.input((2,), dtype) for dtype in types), m.input(()))


@pytest.mark.parametrize("build", [DIGITS.read_bytes, dense, counter, sparse, of_every_type, unsupported])
def test_details(build):
    interpreter = both(build())
    interpreter.get_input_details(), interpreter.get_output_details(), interpreter.get_signature_list()
    interpreter._get_ops_details()
    for subgraph in range(interpreter.num_subgraphs()):
        assert interpreter.get_tensor_details(subgraph)
    interpreter.get_tensor_details.fails(9)


def test_wrong_arguments(tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(dense())
    INTERPRETER(path, num_threads=2).get_input_details()
    INTERPRETER.fails()
    INTERPRETER.fails(path, dense())
    INTERPRETER.fails(tmp_path / "absent")
    INTERPRETER.fails(path, num_threads=0)
    INTERPRETER.fails(model_content=b"not a model")
    INTERPRETER.fails(model_content=dense()[:200])
    with pytest.raises(TypeError, match="num_thread"):
        tosajit.Interpreter(path, num_thread=2)


def test_the_constructor_takes_litert_s_arguments_by_position():
    ours, theirs = (list(inspect.signature(side.Interpreter).parameters) for side in (tosajit, litert))
    assert ours == [*theirs, "options"]
    interpreter = tosajit.Interpreter(None, dense(), [], 1, tosajit.OpResolverType.BUILTIN, *[False] * 6)
    interpreter.allocate_tensors()
    assert_same(run(interpreter, X), tosajit.compile(dense())(X))


def test_the_names_beside_the_interpreter():
    ours, theirs = ({kind.name: kind.value for kind in side.OpResolverType} for side in (tosajit, litert))
    assert ours == theirs
    assert tosajit.__version__ == version("tosajit")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # from LiteRT's half-made delegate
def test_a_delegate_fails_to_load_as_in_litert():
    for side in (litert, tosajit):
        with pytest.raises(OSError, match=r"libabsent\.so\.1"):
            side.load_delegate("libabsent.so.1", {"device": "usb"})
    with pytest.raises(ValueError, match="Failed to load delegate from"):
        tosajit.load_delegate(ctypes.util.find_library("m"))


def test_the_private_members_that_scripts_use():
    interpreter = both(counter())
    interpreter._get_op_details(np.int32(3)), interpreter._get_op_details.fails(99)
    interpreter._get_tensor_details(np.int32(0), 1), interpreter._get_tensor_details.fails(99, 0)
    for key in interpreter._get_full_signature_list():
        index = interpreter.get_signature_runner(key)._subgraph_index
        assert index.ours == index.theirs


def test_before_allocation():
    interpreter = both(dense())
    assert "allocate_tensors()" in interpreter.invoke.fails()
    assert "allocate_tensors()" in interpreter.set_tensor.fails(0, X)
    interpreter.get_tensor.fails(0), interpreter.tensor(0).fails()
    interpreter.get_tensor(1), interpreter.reset_all_variables()


def test_an_unsupported_model_fails_to_allocate():
    assert "node 0 Mystery" in both(unsupported()).allocate_tensors.fails()


def test_setting_and_getting():
    interpreter = both(dense())
    interpreter.allocate_tensors()
    (first,) = run(interpreter, X)
    kept = first.copy()
    run(interpreter, (~X).repeat(2, axis=1)[:, ::2])
    interpreter.allocate_tensors()
    interpreter.get_tensor(np.int32(0))
    np.testing.assert_array_equal(first, kept)
    for index, value in [(0, X.astype(np.float32)), (0, X[0]), (0, X.T), (0, X.tolist()), (99, X), (-1, X)]:
        interpreter.set_tensor.fails(index, value)
    interpreter.get_tensor.fails(99), interpreter.get_tensor.fails(0, 3)


def test_views():
    interpreter = both(dense())
    source, result = interpreter.tensor(0), interpreter.tensor(3)
    interpreter.allocate_tensors()
    for x in (X, ~X):
        source.ours()[:] = source.theirs()[:] = x
        interpreter.invoke()
        result()


def test_resizing():
    interpreter = both(dense())
    interpreter.allocate_tensors()
    run(interpreter, X)
    interpreter.resize_tensor_input(0, [1, 8])
    interpreter.invoke()
    for batch in (3, 1, 3):
        interpreter.resize_tensor_input(0, [batch, 8], strict=True)
        interpreter.get_input_details(), interpreter.get_output_details(), interpreter.invoke.fails()
        interpreter.allocate_tensors()
        assert run(interpreter, random((batch, 8), "int8"))[0].shape == (batch, 5)
    for arguments in [(0, [3, 9], True), (0, [3, 8, 1], True), (99, [1, 8]), (0, [[1, 8]]), (0, [-1, 8])]:
        interpreter.resize_tensor_input.fails(*arguments)


@pytest.mark.parametrize("stated", [[3, 5], [7]])
def test_resizing_an_output_lasts_until_allocation(stated):
    interpreter = both(dense())
    interpreter.allocate_tensors()
    interpreter.resize_tensor_input(0, [3, 8])
    interpreter.resize_tensor_input(3, stated)
    interpreter.get_output_details(), interpreter.invoke.fails()
    interpreter.allocate_tensors()
    assert run(interpreter, random((3, 8), "int8"))[0].shape == (3, 5)


def test_shapes_that_do_not_fit_each_other():
    interpreter = both(difference())
    interpreter.resize_tensor_input(0, [2, 4])
    interpreter.allocate_tensors.fails(), interpreter.invoke.fails()
    interpreter.resize_tensor_input(1, [4])
    interpreter.allocate_tensors()
    run(interpreter, random((2, 4)), random(4))


def test_a_failed_run():
    interpreter = both(lookup())
    interpreter.allocate_tensors()
    interpreter.set_tensor(1, np.int32([4]))
    assert "node 0 (Gather:0)" in interpreter.invoke.fails()
    run(interpreter, random((4, 3)), np.int32([3]))


def test_an_input_that_is_an_output_and_a_repeated_output():
    m = Model()
    y = m.add("NEG", x := m.input((3,)), shape=(3,))
    interpreter = both(m.build(y, x, y))
    interpreter.allocate_tensors()
    run(interpreter, random(3))


def test_a_signature_runner_follows_its_inputs_shapes():
    interpreter = both(dense())
    runner = interpreter.get_signature_runner()
    for batch in (1, 4, 1):
        runner(features=random((batch, 8), "int8"))
        runner.get_input_details(), runner.get_output_details(), interpreter.get_tensor(3)
    runner.fails(), runner.fails(other=X), runner.fails(features=X.astype(np.float32))
    interpreter.get_signature_runner.fails("other")


@pytest.mark.parametrize("order", ["add peek add peek", "peek add add peek"])
def test_signatures_share_their_variables(order):
    interpreter, x = both(counter()), np.float32([1, 2])
    interpreter.allocate_tensors()
    interpreter.get_signature_runner.fails()
    for key in order.split():
        interpreter.get_signature_runner(key)(x=x)
        run(interpreter, x)
    interpreter.reset_all_variables()
    assert run(interpreter, x)[0].tolist() == [17, 34]


def test_variable_tensors():
    interpreter, x = both(recurrent()), random((1, 3))
    interpreter.allocate_tensors()
    first, second = run(interpreter, x), run(interpreter, x)
    assert not np.allclose(first, second)
    interpreter.set_tensor(1, -interpreter.get_tensor(1))
    run(interpreter, x)
    interpreter.reset_all_variables()
    assert_same(run(interpreter, x), first)


def test_intermediate_tensors_on_request():
    interpreter = both(DIGITS.read_bytes(), experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    run(interpreter, random((1, 8, 8, 1), "int8"))
    for node in interpreter._get_ops_details():
        interpreter.get_tensor(node["outputs"][0])

    ours = tosajit.Interpreter(DIGITS)
    ours.allocate_tensors()
    with pytest.raises(ValueError, match="pass experimental_preserve_all_tensors=True"):
        ours.get_tensor(3)


def test_an_inner_tensor_is_kept_once_it_is_read():
    ours = tosajit.Interpreter(DIGITS)
    theirs = tosajit.Interpreter(DIGITS, experimental_preserve_all_tensors=True)
    ours.allocate_tensors()
    theirs.allocate_tensors()
    scores = ours.get_output_details()[0]["index"]
    view = ours.tensor(scores)()
    first, second = (node["outputs"][0] for node in ours._get_ops_details()[:2])
    for seed in range(2):
        x = random((1, 8, 8, 1), "int8", seed)
        assert_same(run(ours, x), run(theirs, x))
        assert_same([ours.get_tensor(first), view], [theirs.get_tensor(first), theirs.get_tensor(scores)])

    ours.set_tensor(ours.get_input_details()[0]["index"], -x)
    with pytest.raises(ValueError, match="pass experimental_preserve_all_tensors=True"):
        ours.get_tensor(second)


def test_a_run_with_state_is_not_repeated_for_an_inner_tensor():
    ours = tosajit.Interpreter(model_content=counter())
    ours.allocate_tensors()
    run(ours, np.float32([1, 2]))
    with pytest.raises(ValueError, match="pass experimental_preserve_all_tensors=True"):
        ours.get_tensor(2)


def test_the_file_is_read_once_for_all_signatures(monkeypatch):
    reads = []
    monkeypatch.setattr(reader, "_read", lambda *given, read=reader._read: reads.append(given) or read(*given))
    ours = tosajit.Interpreter(model_content=counter(), cache=False)
    assert ours.get_signature_runner("add")(x=np.float32([1, 2]))["y"].tolist() == [11, 22]
    assert ours.get_signature_runner("peek")(x=np.float32([1, 2]))["y"].tolist() == [11, 44]
    assert len(reads) == 1


def test_the_options_of_compile():
    interpreter = tosajit.Interpreter(model_content=dense(), input_shapes={"features": (2, 8)}, opt_level=0)
    interpreter.allocate_tensors()
    assert_same(run(interpreter, X.repeat(2, axis=0)), [tosajit.compile(dense())(X)[0].repeat(2, axis=0)])

    interpreter = tosajit.Interpreter(model_content=counter(), signature="peek")
    interpreter.allocate_tensors()
    assert run(interpreter, np.float32([2, 3]))[0].tolist() == [20, 60]
