"""Score a data set on a local Dask cluster: python score_with_dask.py [MODEL INPUTS.npy]

The array holds one input after another along its first axis. This needs the extra `dask`.
"""

import sys
from importlib import resources

import numpy as np
from dask.distributed import Client

import tosajit


def classify(inputs: np.ndarray, model: tosajit.CompiledModel) -> list[int]:
    return [int(model(x.reshape(model.inputs[0].shape))[0].argmax()) for x in inputs]


def main() -> None:
    if sys.argv[1:]:
        path = sys.argv[1]
        inputs = np.load(sys.argv[2])
    else:
        path = resources.files("tosajit") / "digits.tflite"
        inputs = np.random.default_rng(0).integers(-128, 128, (10_000, 8, 8, 1), np.int8)

    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None) as client:
        # Each worker unpickles the model once, from its own machine's cache or by compiling for its own CPU.
        model = client.scatter(tosajit.compile(path), broadcast=True)
        parts = client.map(classify, np.array_split(inputs, 16), model=model)
        classes = [found for part in client.gather(parts) for found in part]
    print("inputs in each class:", np.bincount(classes).tolist())


if __name__ == "__main__":
    main()
