"""What a user can choose: passes, their options and schedules."""

import pickle
import re

import numpy as np
import pytest
from kernel_cases import CASES
from reference import assert_matches, litert
from samples import DIGITS, random

import tosajit
from tosajit.dialects.modules import stage_of
from tosajit.passes.sequence import SEQUENCE

MODEL = DIGITS.read_bytes()
LAYER = "Convolution2d:2"
X = random((1, 8, 8, 1), "int8")
OPTIONAL = [kind.name() for kind in SEQUENCE if not kind.required]


def without(name):
    return [other for other in tosajit.default_passes() if other != name]


def kernels(content=MODEL, **settings):
    """Of a model whose values are right."""
    assert_matches(content, **settings)
    return {step.owner: step for step in tosajit.compile(content, **settings)._program.steps}


@pytest.mark.parametrize("name", OPTIONAL)
@pytest.mark.parametrize(
    ("case", "format"),
    [
        ("first_layer", "int8"),
        ("few_channels", "float32"),
        ("winograd", "uint8"),
        ("residual", "int8"),
        ("pad", "int8"),
    ],
)
def test_any_optional_pass_can_be_left_out(name, case, format):
    assert_matches(CASES[case](format, 9), passes=without(name))


def test_only_the_required_passes():
    assert_matches(MODEL, passes=["vector-to-llvm"])


def test_leaving_out_fusion_gives_more_kernels():
    fused, apart = (tosajit.compile(MODEL, passes=passes)._program.steps for passes in ([], without("fuse")))
    assert len(apart) > len(fused) + 5


def test_the_default_passes_are_the_default():
    assert tosajit.lower(MODEL, "asm", passes=tosajit.default_passes()) == tosajit.lower(MODEL, "asm")


def test_a_function_sees_the_stage_at_its_place_and_is_never_cached():
    seen = []

    def look(module):
        seen.append(stage_of(module))

    for _ in range(2):
        assert_matches(MODEL, passes=[look, "tfl-to-tosa", look, "fuse", look])
    assert seen == ["tfl", "tosa", "kernels"] * 2


@pytest.mark.parametrize(("pixels", "channels"), [(2, 16), (6, 16), (8, 32), (32, 16)])
def test_a_layer_gets_its_tile(pixels, channels):
    option = f"choose-schedules{{layer={LAYER} tile={pixels},{channels}}}"
    for settings in ({"schedule": {LAYER: {"tile": (pixels, channels)}}}, {"passes": ["fuse", option]}):
        assert f"_{pixels}x{channels}_" in kernels(**settings)[LAYER].kernel


def test_a_layer_can_be_kept_from_fusing():
    assert len(kernels()[LAYER].layers) == 2
    assert kernels(schedule={LAYER: {"fuse": False}})[LAYER].layers == (LAYER,)


@pytest.mark.parametrize("format", ["float32", "int8"])
@pytest.mark.parametrize("winograd", [False, True])
def test_winograd_on_request(format, winograd):
    found = kernels(CASES["winograd"](format, 9), schedule={"Convolution2d:0": {"winograd": winograd}})
    assert found["Convolution2d:0"].kernel.startswith("winograd") == winograd


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({LAYER: {"tile": (-3, 7)}}, r"Convolution2d:2: expected a tile of 1 to 32 pixels by 8, 16, .*found \(-3, 7\)"),
        ({LAYER: {"tile": 4}}, "Convolution2d:2: tile: expected 2 values, found 4"),
        ({LAYER: {"strip": 99}}, "Convolution2d:2: expected a strip of 1 to 4 rows, found 99"),
        ({LAYER: {"tiles": (1, 8)}}, "Convolution2d:2: expected one of tile, strip, .*found 'tiles'"),
        ({"Convolution2d:3": {"tile": (1, 8)}}, "expected a layer that has a kernel, such as Convolution2d:"),
        ({"Pooling2d:1": {"tile": (1, 8)}}, "Pooling2d:1: it has no kernel that can have a tile, as Conv"),
        ({"FullyConnected:5": {"winograd": True}}, "FullyConnected:5: Winograd's method needs a window of 3x3"),
    ],
)
def test_a_schedule_that_cannot_work(schedule, message):
    with pytest.raises(tosajit.Error, match=message):
        tosajit.lower(MODEL, "kernels", cpu="x86-64-v3", schedule=schedule)


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        (["fuze"], "such as fuse, .*found 'fuze'"),
        (["fuse{most=3}"], "expected one of most_ops, found 'most'"),
        (["fuse{most-ops=many}"], "most-ops: expected an integer, found 'many'"),
        (["pack-weights", "fuse"], "fuse must come before choose-schedules"),
        (["fuse", "tfl-to-tosa"], "tfl-to-tosa expected IR at stage named, found stage kernels"),
        ([3], "expected names and functions, found 3"),
    ],
)
def test_passes_that_cannot_work(passes, message):
    with pytest.raises(tosajit.Error, match=message):
        tosajit.compile(MODEL, passes=passes)


def test_passes_are_timed_even_when_the_model_is_cached(capsys):
    tosajit.compile(MODEL)
    tosajit.compile(MODEL, time_passes=True)
    timed = re.findall(r"(?m)^ *[\d.]+ +\d+% +(\S+)$", capsys.readouterr().err)
    assert set(tosajit.default_passes()) <= set(timed) and timed[-1] == "total"


def test_run_passes_dumps_after_each(tmp_path):
    tosajit.run_passes(tosajit.lower(MODEL), ["tosa-to-buffers", "legalize", "fuse"], dump_dir=tmp_path)
    names = sorted(path.name for path in (tmp_path / "passes").iterdir())
    assert names == ["01-tosa-to-buffers.mlir", "02-legalize.mlir", "03-fuse.mlir"]


def test_the_interpreter_and_a_pickle_keep_the_choices():
    settings = {"passes": without("fuse"), "schedule": {LAYER: {"tile": (2, 16)}}}
    interpreter = tosajit.Interpreter(model_content=MODEL, **settings)
    interpreter.allocate_tensors()
    model = tosajit.compile(MODEL, **settings)
    assert interpreter._main.frame._program.steps == model._program.steps
    assert pickle.loads(pickle.dumps(model))._program.steps == model._program.steps


def test_compare_takes_passes_of_every_stage():
    assert tosajit.compare(MODEL, passes=without("fuse"), schedule={LAYER: {"tile": (2, 16)}}).matches


@pytest.mark.parametrize("after", ["tosa-to-buffers", "fuse", "choose-schedules", "pack-weights", "plan-memory"])
def test_kernels_ir_goes_on_from_a_file(after, tmp_path):
    passes = tosajit.default_passes()
    module = tosajit.run_passes(tosajit.load(MODEL), passes[: passes.index(after) + 1])
    tosajit.save(module, path := tmp_path / "kernels.mlir")
    assert max(len(line) for line in path.read_text().splitlines()[1:] if "dense" not in line) < 200
    np.testing.assert_array_equal(tosajit.compile(tosajit.load(path))(X)[0], litert(MODEL)(X)[0])


@pytest.mark.parametrize(
    ("pattern", "edit", "message"),
    [
        (r"tile = \[\d+, \d+\]", "tile = [-3, 7]", "Convolution2d:0: expected a tile of"),
        (r'dot = "pmaddwd"', 'dot = "sdot"', "expected the dot pmaddwd or mul64 on x86-64-v3, found sdot"),
        (r"\{view = memref<10xi8>\}", "{view = memref<10xi8, strided<[1], offset: 1>>}", "does not fit in i8"),
        (r"copies_input = true", "copies_input = true, window_factor = 3", "Convolution2d:0: .* a dot of bytes"),
        (r"tosajit.target = \{", "tosajit.target = {registers = 7, ", "at least 8 registers"),
        (r"tosajit.target = \{", "tosajit.target = {l1_bytes = 15, ", "caches of at least 16 bytes"),
        (r'tosajit.release = "[^"]*"', 'tosajit.release = "0.0.1"', "release"),
    ],
)
def test_the_verifier_refuses_a_bad_edit(pattern, edit, message):
    text, count = re.subn(pattern, edit, str(tosajit.lower(MODEL, "kernels", cpu="x86-64-v3")), count=1)
    assert count
    with pytest.raises(tosajit.Error, match=message):
        tosajit.load(text.encode())
