"""Train the demo's small CNN in NumPy, quantize it to int8, and write pipeline/digits.tflite.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak, from
the UCI Machine Learning Repository. It needs the extras `test` and `train`.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tosajit

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))
from models import Model, Ref  # noqa: E402 (the tests' writer of TFLite files)

SHAPES = [(8, 3, 3, 1), (8,), (16, 3, 3, 8), (16,), (10, 64), (10,)]  # three filters, each with its bias
EPOCHS = 40
BATCH = 32
RATE = 0.004
PIXEL = (1 / 255, -128)

Arrays = list[np.ndarray]


def windows(x: np.ndarray) -> np.ndarray:
    """The 3 x 3 neighbourhood of each pixel, as [batch, y, x, channel, dy, dx]."""
    return sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), axis=(1, 2))


def convolve(x: np.ndarray, filters: np.ndarray) -> np.ndarray:
    return np.tensordot(windows(x), filters, ([4, 5, 3], [1, 2, 3]))


def pool(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).max(axis=(2, 4))


def forward(weights: Arrays, x: np.ndarray) -> Arrays:
    """The result of both convolutions, and the logits."""
    first = np.clip(convolve(x, weights[0]) + weights[1], 0, 6)
    second = np.clip(convolve(pool(first), weights[2]) + weights[3], 0, 6)
    return [first, second, pool(second).reshape(len(x), -1) @ weights[4].T + weights[5]]


def gradients(weights: Arrays, x: np.ndarray, labels: np.ndarray) -> Arrays:
    """Of the mean cross-entropy."""

    def before_pool(y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        largest, gradient = (a.reshape(pool(y).shape).repeat(2, 1).repeat(2, 2) for a in (pool(y), gradient))
        return gradient * (y == largest) * (y > 0) * (y < 6)

    def of_filters(x: np.ndarray, gradient: np.ndarray) -> Arrays:
        return [
            np.tensordot(gradient, windows(x), ([0, 1, 2], [0, 1, 2])).transpose(0, 2, 3, 1),
            gradient.sum((0, 1, 2)),
        ]

    first, second, logits = forward(weights, x)
    odds = np.exp(logits - logits.max(1, keepdims=True))
    at_logits = (odds / odds.sum(1, keepdims=True) - np.eye(10)[labels]) / len(x)
    at_second = before_pool(second, at_logits @ weights[4])
    at_first = before_pool(first, convolve(at_second, weights[2][:, ::-1, ::-1].transpose(3, 1, 2, 0)))
    dense = [at_logits.T @ pool(second).reshape(len(x), -1), at_logits.sum(0)]
    return of_filters(x, at_first) + of_filters(pool(first), at_second) + dense


def train(images: np.ndarray, labels: np.ndarray) -> Arrays:
    """RMSProp, with a rate that falls to 0."""
    rng = np.random.default_rng(0)
    weights = [rng.normal(0, (2 / np.prod(shape[1:])) ** 0.5 * (len(shape) > 1), shape) for shape in SHAPES]
    squares = [np.full(shape, 1e-3) for shape in SHAPES]
    for epoch in range(EPOCHS):
        for batch in np.array_split(rng.permutation(len(images)), len(images) // BATCH):
            found = gradients(weights, images[batch], labels[batch])
            for weight, square, gradient in zip(weights, squares, found, strict=True):
                square += 0.01 * (gradient**2 - square)
                weight -= RATE * (1 - epoch / EPOCHS) * gradient / (np.sqrt(square) + 1e-8)
    return weights


def export(weights: Arrays, images: np.ndarray) -> bytes:
    """Symmetric weights with a scale for each channel, and activations that span their range on `images`."""
    m = Model()

    def layer(operator: str, x: Ref, filters: np.ndarray, bias: np.ndarray, seen: np.ndarray, **options: object) -> Ref:
        scales = np.abs(filters).reshape(len(filters), -1).max(1) / 127
        scale = np.ptp(seen) / 255
        filters = m.constant(np.round(filters.T / scales).T.astype(np.int8), q=(scales, 0, 0))
        bias = m.constant(np.round(bias / (scales * x.q[0])).astype(np.int32), q=(scales * x.q[0], 0, 0))
        q = scale, round(-128 - seen.min() / scale)
        return m.add(operator, x, filters, bias, shape=(1, *seen.shape[1:]), q=q, **options)

    *convolved, logits = forward(weights, images)
    x = m.input((1, 8, 8, 1), "int8", PIXEL, name="image")
    for filters, bias, seen in zip(weights[0:4:2], weights[1:4:2], convolved, strict=True):
        steps = {"stride_h": 1, "stride_w": 1, "padding": "SAME"}
        x = layer("CONV_2D", x, filters, bias, seen, fused_activation_function="RELU6", **steps)
        halving = {"filter_height": 2, "filter_width": 2, "stride_h": 2, "stride_w": 2, "padding": "VALID"}
        x = m.add("MAX_POOL_2D", x, shape=pool(seen[:1]).shape, **halving)
    x = layer("FULLY_CONNECTED", m.add("RESHAPE", x, [-1, 64], shape=(1, 64)), *weights[4:], logits)
    probabilities = m.tensor((1, 10), "int8", (1 / 256, -128), name="probabilities")
    return m.build(*m.add("SOFTMAX", x, outputs=[probabilities], beta=1.0))


def main() -> None:
    digits = load_digits()
    images, held_out, labels, answers = train_test_split(digits.images[..., None] / 16, digits.target, random_state=0)
    content = export(train(images, labels), images)
    model = tosajit.compile(content, input_shapes={"image": held_out.shape})
    (scores,) = model(np.round(held_out / PIXEL[0] + PIXEL[1]).astype(np.int8))
    print(f"the int8 model reads {np.sum(scores.argmax(1) == answers)} of {len(answers)} held-out digits")
    (ROOT / "pipeline" / "digits.tflite").write_bytes(content)


if __name__ == "__main__":
    main()
