"""Models of a single node, whose inputs bring their values with them."""

import zlib
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import strategies as st
from models import Model
from reference import assert_matches, litert, random

import tosajit

QUANTIZED = ("int8", "uint8", "int16")
DTYPES = ("float32", *QUANTIZED, "int32", "int64", "bool")
USUAL = {"int8": (0.047, -9), "uint8": (0.047, 119), "int16": (0.00021, 0)}
EDGES = np.float32([0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 2.5, -2.5, 1e-20, 1e20, -1e20, np.inf, -np.inf, np.nan])


@dataclass
class Input:
    """An operand that is given at run time, unless it is marked `constant`."""

    values: np.ndarray
    q: tuple | None = None
    constant: bool = False


def given_as(values, dtype, q=None):
    return Input(np.array(values, dtype), q)


def noise(shape, dtype="float32", q=None, seed=0, constant=False):
    """Seeded values. A type that can be quantized is, in the usual way unless `q` says otherwise."""
    return Input(random(shape, dtype, seed=(seed, zlib.crc32(repr(shape).encode()))), q or USUAL.get(dtype), constant)


def every(dtype, q=None, start=None):
    """Every value of an 8-bit or 16-bit type, or those from `start` up."""
    bounds = np.iinfo(dtype)
    return Input(np.arange(bounds.min if start is None else start, bounds.max + 1).astype(dtype), q)


def all_pairs(a, b):
    """Two vectors, shaped so that they broadcast to every pair."""
    return Input(a.values[:, None], a.q), Input(b.values[None, :], b.q)


def build(operator, *operands, results=None, **options):
    """The model and its inputs. Other operands and the options are as for `Model.add`; `results` is a count."""
    m = Model()

    def add(x):
        if not isinstance(x, Input):
            return x
        return m.constant(x.values, q=x.q) if x.constant else m.input(x.values.shape, x.values.dtype.name, x.q)

    refs = [add(x) for x in operands]
    if results:
        first = next(x for x in operands if isinstance(x, Input))
        options["outputs"] = [m.tensor((), first.values.dtype.name, first.q) for _ in range(results)]
    outputs = m.add(operator, *refs, **options)
    inputs = [x.values for x in operands if isinstance(x, Input) and not x.constant]
    return m.build(*(outputs if results else [outputs])), inputs


def run(operator, *operands, **options):
    content, inputs = build(operator, *operands, **options)
    return tosajit.compile(content)(*inputs)[0]


def check(operator, *operands, **options):
    """Compare with the reference, and return the first result."""
    content, inputs = build(operator, *operands, **options)
    return assert_matches(content, *inputs)[0]


def check_each(operator, *operands, rtol=1e-5, **options):
    """Compare floats each to its own magnitude, so that large ones hide nothing."""
    content, inputs = build(operator, *operands, **options)
    np.testing.assert_allclose(tosajit.compile(content)(*inputs)[0], litert(content)(*inputs)[0], rtol, atol=1e-37)


def check_refused(reason, operator, *operands, **options):
    with pytest.raises(tosajit.Error, match=reason):
        tosajit.compile(build(operator, *operands, **options)[0])


def check_fails(layer, operator, *operands, **options):
    """The model compiles, and its run fails with the layer's name."""
    content, inputs = build(operator, *operands, **options)
    model = tosajit.compile(content)
    with pytest.raises(tosajit.Error, match=layer):
        model(*inputs)


def cases(**named):
    """Parametrize a test's argument `case`, by name."""
    return pytest.mark.parametrize("case", named.values(), ids=named)


def shapes(least_rank=1, most_rank=4, longest=7):
    return st.lists(st.integers(1, longest), min_size=least_rank, max_size=most_rank).map(tuple)


@st.composite
def broadcastable(draw):
    """Two shapes, in either order."""
    shape = draw(shapes(0))
    other = tuple(draw(st.sampled_from([size, 1])) for size in shape[draw(st.integers(0, len(shape))) :])
    return draw(st.permutations([shape, other]))


def quantizations(dtype, least=2, most=30):
    """Scales at which the type spans from `least` to `most`, with any zero point that it may have."""
    if dtype not in QUANTIZED:
        return st.none()
    bounds = np.iinfo(dtype)
    scales = st.integers(0, 9999).map(lambda i: least * (most / least) ** (i / 9999) / (bounds.max - bounds.min))
    return st.tuples(scales, st.just(0) if dtype == "int16" else st.integers(bounds.min, bounds.max))


@st.composite
def tensors(draw, shape=None, dtypes=DTYPES):
    dtype = draw(st.sampled_from(dtypes))
    return noise(draw(shapes() if shape is None else shape), dtype, draw(quantizations(dtype)))
