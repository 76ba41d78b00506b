import numpy as np
import pytest
from flatbuffers import flexbuffers
from hypothesis import given
from hypothesis import strategies as st
from layers import seeds
from models import Model
from reference import assert_matches, assert_same, litert, random

import tosajit

DEFAULTS = {
    **{"num_classes": 4, "max_detections": 10, "max_classes_per_detection": 1, "use_regular_nms": False},
    **{"nms_score_threshold": 0.2, "nms_iou_threshold": 0.3},
    **{"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0},
}


def detector(dtype, boxes, background, rng, options):
    m, quantized = Model(), dtype == "uint8"
    anchors = np.hstack([rng.uniform(0, 1, (boxes, 2)), rng.uniform(0.2, 0.7, (boxes, 2))])
    operands = (
        m.input((1, boxes, 4), dtype, (0.02, 120) if quantized else None),
        m.input((1, boxes, options["num_classes"] + background), dtype, (1 / 256, 0) if quantized else None),
        m.constant(anchors * 255, dtype, (1 / 255, 0)) if quantized else m.constant(anchors, dtype),
    )
    outputs, raw = [m.tensor() for _ in range(4)], bytes(flexbuffers.Dumps(options))
    content = m.build(*m.add("CUSTOM:TFLite_Detection_PostProcess", *operands, outputs=outputs, custom_options=raw))
    return content, [random(x.shape, dtype, rng.integers(2**32)) for x in operands[:2]]


def assert_detects(dtype="float32", boxes=60, background=1, seed=0, **options):
    """The reference leaves the rows after the last detection unwritten. Ours hold zeros."""
    options = DEFAULTS | options
    content, inputs = detector(dtype, boxes, background, np.random.default_rng(seed), options)
    *want, count = litert(content)(*inputs)
    slots = 1 if options["use_regular_nms"] else options["max_classes_per_detection"]
    rows = np.arange(want[0].shape[1])
    for output in want:
        output[0, (rows >= count * slots) | (rows % slots >= options["num_classes"])] = 0
    assert_same(tosajit.compile(content)(*inputs), [*want, count])
    return count.item()


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("regular", [False, True], ids=["fast", "regular"])
def test_suppression(dtype, regular):
    assert assert_detects(dtype, use_regular_nms=regular) == 10


def test_detections_per_class():
    assert assert_detects(use_regular_nms=True, detections_per_class=2) == 8


@pytest.mark.parametrize("per_box", [2, 6])
def test_several_classes_for_each_box(per_box):
    assert assert_detects(background=0, max_classes_per_detection=per_box) == 10


def test_nothing_above_the_threshold():
    assert assert_detects(nms_score_threshold=100.0) == 0


def test_scores_must_match_the_classes():
    content, _ = detector("float32", 5, 2, np.random.default_rng(0), DEFAULTS)
    with pytest.raises(tosajit.Error, match=r"\[1, n, 4 or 5\]"):
        tosajit.compile(content)


@given(st.integers(1, 70), st.integers(1, 9), st.integers(1, 30), st.booleans(), st.floats(0.05, 1), seeds)
def test_any_detector(boxes, classes, most, regular, overlap, seed):
    options = {"num_classes": classes, "max_detections": most, "use_regular_nms": regular, "nms_iou_threshold": overlap}
    assert_detects(["float32", "uint8"][seed % 2], boxes, seed // 2 % 2, seed, detections_per_class=5, **options)


@pytest.mark.parametrize(
    ("count", "most", "overlap", "least"),
    [(90, 20, 0.3, 0.2), (9, 20, 0.1, -1), (30, 5, 1, 2), (1, 1, 0, 0), (0, 3, 0.5, 0)],
)
@pytest.mark.parametrize("sigma", [None, 0, 0.4])
def test_non_max_suppression(count, most, overlap, least, sigma):
    """The corners come in any order, and the thresholds at run time."""
    m, rng = Model(), np.random.default_rng(count)
    numbers = [np.array(x, np.float32) for x in (overlap, least, sigma) if x is not None]
    operands = m.input((count, 4)), m.input((count,)), most, *(m.input(()) for _ in numbers)
    dtypes = ["int32", "int32"] if sigma is None else ["int32", "float32", "int32"]
    operator = f"NON_MAX_SUPPRESSION_V{len(dtypes) + 2}"
    outputs = m.add(operator, *operands, outputs=[m.tensor((), dtype) for dtype in dtypes])
    boxes = rng.random((count, 4), np.float32)
    boxes[count // 2 :: 40] = 0.5
    assert_matches(m.build(*outputs), boxes, rng.random(count, np.float32), *numbers)
