"""The folder that `build --python` writes."""

import gc
import os
import platform
import re
import runpy
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT
from programs import mixed, mixed_inputs, need_tools, run
from reference import assert_same, litert, random
from samples import ROOT, counter, dense, lookup, recurrent

import tosajit


@pytest.fixture
def built(tmp_path):
    """Gives the class `Interpreter` for a model."""

    def build(model, **options):
        _, module = tosajit.build(model, tmp_path, name="net", python=True, **options)
        return runpy.run_path(str(module))["Interpreter"]

    return build


def call(interpreter, *inputs):
    for details, x in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], x)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def with_numpy_alone(folder, code):
    """A command whose Python sees the standard library, NumPy and the folder."""
    for path in Path(np.__file__).parents[1].glob("numpy*"):
        (folder / path.name).symlink_to(path)
    return [sys.executable, "-I", "-S", "-c", f"import sys; sys.path.append({str(folder)!r})\n{code}"]


def test_it_runs_with_numpy_alone_and_after_a_fork(command, folder):
    Path("mixed.tflite").write_bytes(mixed())
    assert "wrote out/libnet.so and out/net.py" in command("build mixed.tflite --python --name net -o out").out
    Path("out").rename("moved")
    np.savez("inputs.npz", *mixed_inputs())
    code = """if True:
        import os, net, numpy as np
        interpreter = net.Interpreter(num_threads=2)
        interpreter.allocate_tensors()
        for details, x in zip(interpreter.get_input_details(), np.load("inputs.npz").values()):
            interpreter.set_tensor(details["index"], x)
        interpreter.invoke()
        is_parent = os.fork()
        interpreter.tensor(interpreter.get_output_details()[0]["index"])()[...] = 0
        interpreter.invoke()
        outputs = [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]
        del interpreter
        np.savez("parent" if is_parent else "child", *outputs)
        is_parent and os.wait()"""
    run(with_numpy_alone(folder / "moved", code))
    for process in ("parent", "child"):
        assert_same(list(np.load(f"{process}.npz").values()), litert(mixed())(*mixed_inputs()))


def test_threads_start_with_the_first_run_and_end_with_their_interpreter(built):
    def threads():
        return set(os.listdir("/proc/self/task"))  # noqa: PTH208

    interpreter_class, deadline = built(mixed(), threads=2), time.monotonic() + 60
    for asked, workers in ((None, min(len(os.sched_getaffinity(0)), 2) - 1), (1, 0)):
        interpreter, before = interpreter_class(num_threads=asked), threads()
        outputs = call(interpreter, *mixed_inputs())
        started = threads() - before
        assert len(started) == workers
        del interpreter
        gc.collect()
        assert_same(outputs, litert(mixed())(*mixed_inputs()))
        while started & threads():  # the kernel lists a thread for a moment after it is joined
            assert time.monotonic() < deadline


def test_details_and_signatures_are_those_of_litert(built):
    content = dense(name='"""\\ \n é \'')
    ours, theirs = built(content)(model_content=content), LiteRT(model_content=content)
    for method in ("get_input_details", "get_output_details"):
        (got,), (want,) = getattr(ours, method)(), getattr(theirs, method)()
        np.testing.assert_equal(got, want | {"shape_signature": want["shape"]})
    assert ours.get_signature_list() == theirs.get_signature_list()
    x = random((1, 8), "int8")
    assert_same([ours.get_signature_runner()(features=x)["scores"]], litert(content)(x))


def test_other_shapes_are_chosen_when_it_is_built(built):
    interpreter, x = built(dense(), input_shapes={0: (3, 8)})(), random((3, 8), "int8")
    interpreter.resize_tensor_input(0, [3, 8])
    assert_same(call(interpreter, x), tosajit.compile(dense(), input_shapes={0: (3, 8)})(x))
    with pytest.raises(ValueError, match=r"expected \[3, 8\], found \[2, 8\]: build again with --shape"):
        interpreter.resize_tensor_input(0, [2, 8])


def test_each_interpreter_has_its_state_and_resets_it(built):
    interpreter_class, reference, x = built(recurrent()), litert(recurrent()), random((1, 3))
    first, second = reference(x), reference(x)
    one, other = interpreter_class(), interpreter_class()
    assert_same(call(one, x) + call(other, x) + call(one, x), [*first, *first, *second])
    one.reset_all_variables()
    assert_same(call(one, x), first)


def test_a_reset_keeps_resource_variables(built):
    interpreter = built(counter(), signature="add")()
    add = interpreter.get_signature_runner("add")
    add(x=np.float32([1, 2]))
    interpreter.reset_all_variables()
    assert add(x=np.float32([1, 2]))["y"].tolist() == [12, 24]
    with pytest.raises(ValueError, match=r"built signatures \['add'\], found 'peek'"):
        interpreter.get_signature_runner("peek")


def test_misuse_gets_an_error(built):
    interpreter_class, table = built(lookup()), random((4, 3))
    interpreter = interpreter_class()
    with pytest.raises(RuntimeError, match=r"Gather:0: .*out of range"):
        call(interpreter, table, np.int32([4]))
    assert_same(call(interpreter, table, np.int32([3])), [table[3:]])
    for wrong, message in (
        (lambda: interpreter.set_tensor(0, table[0]), r"tensor 0: expected float32\[4, 3\], found float32\[3\]"),
        (lambda: interpreter.set_tensor(1, [1.0]), r"expected int32\[1\], found float64\[1\]"),
        (lambda: interpreter.get_tensor(9), r"an input or an output, \[0, 1, 2\]; found 9"),
        (lambda: interpreter_class(model_content=dense()), "expected the model that net was built from"),
        (lambda: interpreter_class("missing.tflite"), "cannot read 'missing.tflite'"),
        (lambda: interpreter_class(num_threads=0), "num_threads: expected"),
    ):
        with pytest.raises(ValueError, match=message):
            wrong()


def test_a_library_from_another_build_is_not_run(built):
    built(dense(0))()
    with pytest.raises(RuntimeError, match="from another build"):
        built(dense(1))()  # the first is still loaded


def test_a_library_for_another_machine_says_so(built):
    with pytest.raises(RuntimeError, match="is for armv7-linux-gnueabihf, CPU cortex-a9, and does not load on"):
        built(dense(), target="armv7")()


def test_a_cpu_without_the_features_gets_an_error(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)  # or NumPy would use the host's instructions
    cpu, older = ("neoverse-n2", "cortex-a76") if platform.machine() == "aarch64" else ("x86-64-v3", "Nehalem")
    need_tools(emulator := f"qemu-{platform.machine()}")
    tosajit.build(dense(), tmp_path, name="net", cpu=cpu, python=True)
    code = "import net\ntry: net.Interpreter()\nexcept RuntimeError as error: print(error)"
    printed = run([emulator, "-cpu", older, *with_numpy_alone(tmp_path, code)]).decode()
    assert f"CPU {cpu}, and this CPU lacks " in printed


def test_no_other_module_is_hidden_or_replaced(tmp_path):
    (tmp_path / "mine.py").write_text("print()")
    for name, message in (("mine", "tosajit did not write it"), ("json", "Python can import"), ("if", "found 'if'")):
        with pytest.raises(tosajit.Error, match=message):
            tosajit.build(dense(), tmp_path, name=name, python=True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine.py", "print()")]


def test_the_manuals_examples_run(command):
    page = (ROOT / "docs" / "deploying.md").read_text()
    for line in re.findall(r"```sh\ntosajit (.*)\n```", page):
        command(line)
    (program,) = re.findall(r"(?s)```python\n(.*?)```", page)
    (scores,) = tosajit.compile("model.tflite")(np.zeros((1, 8, 8, 1), np.int8))
    assert run([sys.executable, "-c", program]).decode() == f"{scores}\n"
