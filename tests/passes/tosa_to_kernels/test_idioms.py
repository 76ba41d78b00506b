"""An idiom is exported as standard TOSA, runs as a kernel of its own, and is ordinary TOSA again once it is edited."""

import numpy as np
import pytest
from models import Model
from reference import assert_same, litert, random

import tosajit

WITHOUT = [name for name in tosajit.default_passes() if name != "find-idioms"]


def top_k(dtype, length, k):
    m = Model()
    return m.build(
        *m.add("TOPK_V2", m.input((2, length), dtype), k, outputs=[m.tensor((), dtype), m.tensor((), "int32")])
    )


def single(operator, dtype, shape, operands=lambda x: [x], **options):
    m = Model()
    return m.build(m.add(operator, *operands(m.input(shape, dtype)), dtype=dtype, **options))


def scatter(dtype):
    return single("SCATTER_ND", dtype, (3, 5), lambda x: ([[2], [0], [2]], x, [4, 5]))


def cumsum(dtype, axis, **options):
    return single("CUMSUM", dtype, (5, 37), lambda x: (x, axis), **options)


def quantize(dtype, scale, zero_point, size):
    m = Model()
    return m.build(m.add("QUANTIZE", m.input((size,)), dtype=dtype, q=(scale, zero_point)))


def softmax():
    m = Model()
    return m.build(m.add("SOFTMAX", m.input((90, 21), "int8", (0.06, 3)), q=(1 / 256, -128), beta=1.0))


IDIOMS = {
    "selected": ("kernel.topk", top_k("float32", 5000, 20)),
    "selected int64": ("kernel.topk", top_k("int64", 300, 20)),
    "sorted": ("kernel.topk", top_k("float32", 5000, 600)),
    "sorted int64": ("kernel.topk", top_k("int64", 500, 400)),
    "sorted whole": ("kernel.topk", top_k("int8", 512, 512)),
    "scatter": ('combiner = "add"', scatter("float32")),
    "scatter int64": ('combiner = "add"', scatter("int64")),
    **{
        name: (
            f'combiner = "{name}"',
            single(f"UNSORTED_SEGMENT_{kind}", "float32", (3, 21), lambda x: (x, [1, 0, 1], 2)),
        )
        for name, kind in {"mul": "PROD", "maximum": "MAX", "minimum": "MIN"}.items()
    },
    "cumsum": ("kernel.scan", cumsum("float32", 1)),
    "cumsum backwards": ("kernel.scan", cumsum("int64", 1, reverse=True, exclusive=True)),
    "cumsum columns": ("kernel.scan", cumsum("int32", 0)),
    "elu": ("kernel.elu", single("ELU", "float32", (70,))),
    "resize": ("kernel.resize", single("RESIZE_BILINEAR", "float32", (2, 3, 701, 3), lambda x: (x, [2, 37]))),
    "quotient": ("kernel.divide", single("DIV", "float32", (3, 9), lambda x: (x, x))),
    "root": ("kernel.sqrt", single("SQRT", "float32", (3, 9))),
    "quantize": ("kernel.round_away", quantize("int8", 0.013, 5, 70)),
    "exponentials": ("kernel.lookup", softmax()),
}


def text(content, to, **settings):
    return str(tosajit.lower(content, to=to, **settings))


@pytest.mark.parametrize(("kernel", "content"), IDIOMS.values(), ids=IDIOMS)
def test_the_kernel_and_the_spelling_agree_with_litert(kernel, content):
    assert kernel in text(content, "kernels")
    for passes in (None, WITHOUT):
        model = tosajit.compile(content, passes=passes or ())
        x = random(model.inputs[0].shape, model.inputs[0].dtype)
        assert_same(model(x), litert(content)(x))


@pytest.mark.parametrize(
    "name", ["selected", "sorted", "scatter", "cumsum", "elu", "resize", "quotient", "quantize", "exponentials"]
)
def test_saved_tosa_is_standard_and_is_recognised(name):
    kernel, content = IDIOMS[name]
    saved = text(content, "tosa")
    assert "tosa.custom" not in saved
    assert kernel in text(saved.encode(), "kernels")


def test_an_edit_inside_a_loop_changes_the_result():
    saved = text(scatter("float32"), "tosa")
    before, _, after = saved.rpartition("tosa.add")
    x = random((3, 5))
    assert_same(tosajit.compile(f"{before}tosa.sub{after}".encode())(x), [-litert(scatter("float32"))(x)[0]])


@pytest.mark.parametrize("passes", [(), WITHOUT], ids=["kernel", "spelling"])
@pytest.mark.parametrize("k", [30, 700])
def test_top_k_of_awkward_rows(k, passes):
    """The last rows put all their large elements into a few of the kernel's groups."""
    model, rng = tosajit.compile(top_k("float32", 1000, k), passes=passes), np.random.default_rng(k)
    special = rng.choice(np.float32([np.nan, -np.inf, np.inf, 0, -0.0, 1e-42, -1e-42, -3]), (2, 1000))
    ramps = np.float32([np.arange(1000), -np.arange(1000)])
    for x in (special, ramps, np.full((2, 1000), np.nan, np.float32), ramps % 64):
        want = np.argsort(-np.where(x == x, x, -np.inf), kind="stable")[:, :k]
        np.testing.assert_array_equal(model(x)[1], want)


def test_elu_is_accurate_near_zero_and_at_the_ends():
    x = np.float32([*-np.geomspace(1e-30, 200, 4000), -np.inf, 0, 3, 3e38, np.inf, np.nan])
    want = np.where(x < 0, np.expm1(np.minimum(x, 0), dtype=np.float64), x)
    np.testing.assert_allclose(tosajit.compile(single("ELU", "float32", x.shape))(x)[0], want, rtol=8e-7)


@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", -7), ("uint8", 0), ("int16", 0)])
@pytest.mark.parametrize("scale", [1.0, 1 / 127.5, 0.0078124995, 3e-30, 1.9999998])
def test_quantize_divides_as_its_spelling_compares(dtype, zero_point, scale):
    """Both are monotonic, so they are equal if they are on both sides of each step."""
    bounds = np.iinfo(dtype)
    ties = np.float32((np.arange(bounds.min - 1, bounds.max + 1) - zero_point + 0.5) * np.float32(scale))
    near = (ties.view(np.int32)[:, None] + np.arange(-3, 4, dtype=np.int32)).view(np.float32)
    x = np.float32([*near.ravel(), 0, -0.0, 3e38, -3e38, np.inf, -np.inf, np.nan])
    content = quantize(dtype, scale, zero_point, x.size)
    assert "kernel.round_away" in text(content, "kernels")
    (codes,) = tosajit.compile(content)(x)
    np.testing.assert_array_equal(codes, tosajit.compile(content, passes=WITHOUT)(x)[0])
    np.testing.assert_array_equal(codes[: near.size], litert(content)(x)[0][: near.size])


def test_a_scatter_that_replaces_needs_no_loop():
    content = single("SPARSE_TO_DENSE", "float32", (3,), lambda x: ([1, 0, 1], [2], x, 0.0))
    assert "tosa.while_loop" in text(content, "tosa")
    assert "kernel.while" not in text(content, "kernels")


@pytest.mark.parametrize("asymmetric", [False, True])
def test_abridged_tosa_gives_the_kernels_of_its_spelling(asymmetric):
    m = Model()
    x = m.input((3, 40))
    weights = [m.constant(random((9, 40), "int8", seed=seed).clip(-127), q=(0.01, 0)) for seed in (1, 2)]
    sums = [m.add("FULLY_CONNECTED", x, w, None, shape=(3, 9), asymmetric_quantize_inputs=asymmetric) for w in weights]
    content = m.build(m.add("ADD", *sums, shape=(3, 9)))
    assert "tosa.custom" not in text(content, "tosa")
    abridged, found, spelt = (
        tosajit.compile(content, passes=passes) for passes in ((), tosajit.default_passes(), WITHOUT)
    )
    assert abridged._program.steps == found._program.steps
    x = random((3, 40))
    for model in abridged, spelt:
        assert_same(model(x), litert(content)(x))
