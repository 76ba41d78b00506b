"""The polynomial functions, against NumPy in float64 over all of float32's range."""

import math

import numpy as np
import pytest

import tosajit

EDGES = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    1e-42,
    -1e-42,
    88.7,
    88.8,
    -86.0,
    -200.0,
    math.pi,
    1e7,
    3e38,
    math.inf,
    -math.inf,
    math.nan,
]
MAGNITUDES = np.concatenate([np.geomspace(1e-30, 1e30, 3000), np.linspace(0, 12, 3000), np.linspace(12, 9000, 3000)])
X = np.concatenate([MAGNITUDES, -MAGNITUDES, EDGES]).astype(np.float32)


def compiled(op, operands, size):
    tensor = f"tensor<{size}xf32>"
    names = [f"%x{i}" for i in range(operands)]
    return tosajit.compile(
        f"""func.func @main({", ".join(f"{name}: {tensor}" for name in names)}) -> {tensor} {{
          %y = tosa.{op} {", ".join(names)} : ({", ".join([tensor] * operands)}) -> {tensor}
          return %y : {tensor}
        }}""".encode()
    )


@pytest.mark.parametrize(
    ("op", "exact", "relative", "absolute"),
    [
        ("exp", np.exp, 3e-7, 3e-38),
        ("log", np.log, 4e-7, 0),
        ("rsqrt", lambda x: 1 / np.sqrt(x), 2e-7, 0),
        ("tanh", np.tanh, 5e-7, 0),
        ("sigmoid", lambda x: 1 / (1 + np.exp(-x)), 4e-7, 3e-38),
        ("erf", np.vectorize(math.erf), 8e-7, 1e-42),
        ("sin", np.sin, 4e-7, 1e-9),
        ("cos", np.cos, 4e-7, 1e-9),
    ],
)
def test_accuracy(op, exact, relative, absolute):
    with np.errstate(all="ignore"):
        want = exact(X.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(compiled(op, 1, X.size)(X)[0], want, rtol=relative, atol=absolute)


@pytest.mark.parametrize(("op", "saturated"), [("tanh", 10), ("erf", 4.5)])
def test_saturation_is_exact(op, saturated):
    x = np.concatenate([np.linspace(-20, 20, 400_001, dtype=np.float32), X[~np.isnan(X)]])
    (y,) = compiled(op, 1, x.size)(x)
    assert np.abs(y).max() == 1
    np.testing.assert_array_equal(y[np.abs(x) > saturated], np.sign(x[np.abs(x) > saturated]))


def test_pow_has_the_special_cases_of_c_and_exact_powers():
    values = np.array([0, -0.0, 1, -1, 2, -2, 3, 0.5, -0.5, 10, 7.3, math.inf, -math.inf, math.nan], np.float32)
    x, y = (axis.ravel() for axis in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        want = np.array([np.float64(a) ** np.float64(b) for a, b in zip(x, y, strict=True)]).astype(np.float32)
    defined = ~((x == -1) & np.isnan(y))
    np.testing.assert_array_equal(compiled("pow", 2, x.size)(x, y)[0][defined], want[defined])


@pytest.mark.parametrize("opt_level", [0, 2])
def test_a_reduction_can_ignore_nan(opt_level):
    source = b"""func.func @main(%x: tensor<2x3xf32>) -> tensor<2x1xf32> {
      %y = tosa.reduce_max %x {axis = 1 : i32, nan_mode = IGNORE} : (tensor<2x3xf32>) -> tensor<2x1xf32>
      return %y : tensor<2x1xf32>
    }"""
    x = np.array([[1, math.nan, 2], [math.nan, -3, -4]], np.float32)
    assert tosajit.compile(source, opt_level=opt_level)(x)[0].tolist() == [[2], [-3]]


@pytest.mark.parametrize("size", [1, 7, 64, 151])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("op", ["max", "min"])
def test_an_extreme_finds_a_nan_anywhere_and_makes_none_of_infinities(op, axis, size):
    x = np.random.default_rng(size).choice(np.float32([0, 1, -2, 1e-42, 3e38, -3e38]), (2 * size + 1, size))
    x[-1, ::2], x[-1, 1::2] = math.inf, -math.inf
    np.fill_diagonal(x, math.nan)
    x = x if axis else x.T
    want = getattr(np, op)(x, axis, keepdims=True)
    before, after = ("tensor<{}x{}xf32>".format(*values.shape) for values in (x, want))
    source = f"""func.func @main(%x: {before}) -> {after} {{
      %y = tosa.reduce_{op} %x {{axis = {axis} : i32}} : ({before}) -> {after}
      return %y : {after}
    }}"""
    np.testing.assert_array_equal(tosajit.compile(source.encode())(x)[0], want)


@pytest.mark.parametrize("low", [-128, -127])
def test_a_clamp_before_a_cast_holds(low):
    source = f"""func.func @main(%x: tensor<6xf32>) -> tensor<6xi8> {{
      %c = tosa.clamp %x {{min_val = {low}.0 : f32, max_val = 127.0 : f32}} : (tensor<6xf32>) -> tensor<6xf32>
      %y = tosa.cast %c : (tensor<6xf32>) -> tensor<6xi8>
      return %y : tensor<6xi8>
    }}"""
    x = np.float32([-math.inf, -128.6, -2.5, 127.5, 3e38, math.nan])
    assert tosajit.compile(source.encode())(x)[0].tolist() == [low, low, -2, 127, 127, 0]
