"""The last step of a detector: decoding boxes and non-maximum suppression, in standard TOSA."""

import math

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor
from tosajit.dialects.tosa.idioms import pick
from tosajit.dialects.tosa.loops import blank, put, repeat, take

from .custom_options import custom_option
from .node import Node
from .operands import Operand
from .quantization import dequantize
from .registry import BYTES, FLOAT, lowers
from .sorting import top_indices


@lowers("CUSTOM:TFLite_Detection_PostProcess", types=(*FLOAT, *BYTES))
def detection_postprocess(node: Node, encodings: Operand, scores: Operand, anchors: Operand) -> list[Tensor]:
    """Boxes, classes, scores and their count, with zeros after the last detection. Regular suppression keeps the
    classes apart. The fast kind ranks each box by its best class, and then reports that box's best classes."""
    classes, most, per_box = (
        custom_option(node, name, 0) for name in ("num_classes", "max_detections", "max_classes_per_detection")
    )
    found = f"{classes}, {most} and {per_box}"
    require(min(classes, most, per_box) > 0, f"expected positive counts of classes and detections, found {found}")
    _require_shapes(encodings, scores, anchors, classes)
    corners = _decode(node, _matrix(encodings), _matrix(anchors))
    by_box = tosa.slice_axis(_matrix(scores), 1, scores.shape[2] - classes, classes)  # without the background
    if custom_option(node, "use_regular_nms", False):
        per_class = custom_option(node, "detections_per_class", 100)
        require(per_class > 0, f"expected detections_per_class to be positive, found {per_class}")
        boxes, labels, valid = _suppress(node, corners, tosa.transpose(by_box, (1, 0)), most, per_class)
        rows, slots = _rows(by_box, boxes), 1
    else:
        boxes, _, valid = _suppress(node, corners, tosa.reshape(tosa.reduce("max", by_box, [1]), (1, -1)), most, most)
        rows, slots = _rows(by_box, boxes), per_box
        labels = top_indices(rows, min(per_box, classes))

    def laid_out(x: Tensor) -> Tensor:
        """[detections, classes, values] in the output's rows."""
        kept = tosa.select(tosa.reshape(valid, (most, 1, 1)), tosa.broadcast_to(x, (*labels.shape, x.shape[2])), 0)
        full = tosa.reshape(tosa.pad(kept, [(0, 0), (0, slots - labels.shape[1]), (0, 0)]), (1, most * slots, -1))
        return tosa.pad(full, [(0, 0), (0, most * (per_box - slots)), (0, 0)])

    numbers = (tosa.reshape(x, (*labels.shape, 1)) for x in (tosa.cast(labels, "f32"), pick(rows, labels)))
    return [
        laid_out(tosa.reshape(_rows(tosa.transpose(corners, (1, 0)), boxes), (most, 1, 4))),
        *(tosa.reshape(laid_out(x), (1, -1)) for x in numbers),
        tosa.reshape(tosa.reduce("sum", tosa.cast(valid, "f32"), [0]), (1,)),
    ]


@lowers("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", types=FLOAT)
def non_max_suppression(
    node: Node,
    boxes: Operand,
    scores: Operand,
    most: Operand,
    overlap: Operand,
    least: Operand,
    sigma: Operand | None = None,
) -> list[Tensor]:
    """Each step takes the best box and strikes out those that overlap it enough, itself among them. With a positive
    sigma the other scores shrink by exp(-overlap^2 / 2 sigma). Zeros follow the last box."""
    fits = scores.rank == 1 and boxes.shape == (scores.size, 4)
    require(fits, f"expected boxes [n, 4] and scores [n], found {list(boxes.shape)} and {list(scores.shape)}")
    slots = most.integer("the number of boxes to select")
    require(slots >= 0, f"expected to select 0 or more boxes, found {slots}")
    limit = tosa.reshape(overlap, ())
    floor = tosa.reshape(least, ())
    decay = sigma and tosa.select(tosa.reshape(sigma, ()) > 0, -0.5 / tosa.reshape(sigma, ()), 0)
    one, other = _halves(tosa.transpose(boxes, (1, 0)))
    corners = tosa.concat([tosa.minimum(one, other), tosa.maximum(one, other)], 0)
    candidates = tosa.reduce("sum", tosa.cast(scores > floor, "i32"), [0])

    def step(i: Tensor, values: list[Tensor]) -> list[Tensor]:
        scores, chosen, bests, count = values
        box = tosa.argmax(scores, 0)
        best = take(scores, box)
        valid = (best > floor) & (count < candidates)
        shared = _intersection_over_union(corners, box)
        shared = tosa.select(shared > 0, shared, 0)
        rest = scores * tosa.exp(decay * shared * shared) if decay else scores
        return [
            tosa.select((shared < limit) & (rest > floor), rest, -math.inf),
            put(chosen, i, tosa.select(valid, box, 0)),
            put(bests, i, tosa.select(valid, best, 0)),
            count + tosa.cast(valid, "i32"),
        ]

    eligible = tosa.select(scores > floor, scores, -math.inf)
    start = [eligible, blank(slots, (), "i32"), blank(slots, (), "f32"), blank(1, (), "i32")]
    _, chosen, bests, count = repeat(min(slots, scores.size), step, start)
    return [chosen, *([bests] if sigma else []), tosa.reshape(count, ())]


def _require_shapes(encodings: Tensor, scores: Tensor, anchors: Tensor, classes: int) -> None:
    fits = (
        encodings.rank == scores.rank == 3
        and encodings.shape[:2] == scores.shape[:2] == (1, anchors.size // 4)
        and anchors.shape == (encodings.shape[1], 4)
        and anchors.size
        and encodings.shape[2] >= 4
        and scores.shape[2] - classes in (0, 1)
    )
    found = ", ".join(str(list(x.shape)) for x in (encodings, scores, anchors))
    require(fits, f"expected shapes [1, n, 4 or more], [1, n, {classes} or {classes + 1}] and [n, 4], found {found}")


def _matrix(x: Operand) -> Tensor:
    return tosa.reshape(x if x.is_float else dequantize(x), x.shape[-2:])


def _rows(x: Tensor, indices: Tensor) -> Tensor:
    return tosa.reshape(tosa.gather(tosa.with_rank(x, 3), tosa.reshape(indices, (1, -1))), (indices.size, -1))


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    return tosa.slice_axis(x, 0, 0, 2), tosa.slice_axis(x, 0, 2, 2)


def _decode(node: Node, encodings: Tensor, anchors: Tensor) -> Tensor:
    """[4, boxes]: top, left, bottom and right, from offsets of the anchors' centres and logarithms of their sizes."""
    scales = np.array([[custom_option(node, f"{name}_scale", 0.0)] for name in "yxhw"])
    require(scales.all(), f"expected non-zero scales for y, x, h and w, found {scales.ravel().tolist()}")
    offset, growth = _halves(tosa.transpose(tosa.slice_axis(encodings, 1, 0, 4), (1, 0)) / scales)
    origin, size = _halves(tosa.transpose(anchors, (1, 0)))
    centre, half = offset * size + origin, tosa.exp(growth) * size * 0.5
    return tosa.concat([centre - half, centre + half], 0)


def _suppress(node: Node, corners: Tensor, scores: Tensor, most: int, per_group: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each step takes the best of `scores` [groups, boxes] and strikes out the boxes of its group that overlap it.
    Returns, as [steps, 1], the box, its group, and whether any was left to take."""
    least, overlap = (custom_option(node, f"nms_{name}_threshold", 0.0) for name in ("score", "iou"))
    require(0 < overlap <= 1, f"expected nms_iou_threshold to be above 0 and at most 1, found {overlap:g}")
    groups, count = scores.shape
    places = tosa.arange(count)

    def step(i: Tensor, values: list[Tensor]) -> list[Tensor]:
        scores, bests, taken, chosen = values
        group = tosa.argmax(bests, 0)
        row, tally = take(scores, group), take(taken, group) + 1
        box = tosa.argmax(row, 0)
        struck = (_intersection_over_union(corners, box) > overlap) | tosa.equal(places, box) | (tally >= per_group)
        rest = tosa.select(struck, -math.inf, row)
        valid = tosa.cast(take(bests, group) > -math.inf, "i32")
        record = tosa.concat([tosa.reshape(x, (1,)) for x in (box, group, valid)], 0)
        best = tosa.reduce("max", rest, [0])
        return [put(scores, group, rest), put(bests, group, best), put(taken, group, tally), put(chosen, i, record)]

    scores = tosa.select(scores >= least, scores, -math.inf)
    bests = tosa.reshape(tosa.reduce("max", scores, [1]), (groups,))
    start = [scores, bests, blank(groups, (), "i32"), blank(most, (3,), "i32")]
    *_, chosen = repeat(min(most, scores.size), step, start)
    box, group, valid = (tosa.slice_axis(chosen, 1, column, 1) for column in range(3))
    return box, group, valid > 0


def _intersection_over_union(corners: Tensor, box: Tensor) -> Tensor:
    """Of one box with each box. It is 0 or NaN where either is empty."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        sides = tosa.maximum(high - low, 0)
        return tosa.reshape(tosa.slice_axis(sides, 0, 0, 1) * tosa.slice_axis(sides, 0, 1, 1), (-1,))

    (low, high), (its_low, its_high) = _halves(corners), _halves(pick(corners, tosa.broadcast_to(box, (4, 1))))
    shared = area(tosa.maximum(low, its_low), tosa.minimum(high, its_high))
    return shared / (area(its_low, its_high) + area(low, high) - shared)
