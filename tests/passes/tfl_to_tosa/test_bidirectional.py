import numpy as np
import pytest
from models import Model
from reference import assert_matches, random

STEPS, FEATURES, AUXILIARY = 5, 3, 3


class Layers(Model):
    def __init__(self, hybrid, time_major, auxiliary, batch=2):
        super().__init__()
        self.hybrid, self.batch = hybrid, batch
        self.time_major = time_major
        outer = (STEPS, batch) if time_major else (batch, STEPS)
        self.x = self.input((*outer, FEATURES))
        self.auxiliary = self.input((*outer, AUXILIARY)) if auxiliary else None

    def vector(self, size):
        return self.constant(random(size, seed=len(self.graph.tensors)))

    def matrix(self, *shape):
        values = random(shape, seed=len(self.graph.tensors)) / 2
        if self.hybrid:
            return self.constant(np.clip(values * 100, -127, 127).astype(np.int8), q=(0.01, 0))
        return self.constant(values)

    def state(self, size):
        return self.tensor((self.batch, size), variable=True)

    def check(self, operator, operands, merge, **options):
        outputs = [self.tensor() for _ in range(1 if merge else 2)]
        options |= {"merge_outputs": merge, "time_major": self.time_major, "fused_activation_function": "TANH"}
        assert_matches(self.build(*self.add(operator, self.x, *operands, outputs=outputs, **options)), calls=2)


FORMS = pytest.mark.parametrize(
    ("hybrid", "time_major", "auxiliary", "merge"),
    [
        (False, False, None, True),
        (False, False, None, False),
        (False, True, "weighted", False),
        (False, False, "weighted", True),
        (False, True, "backward", True),
        (True, True, None, False),
        (True, False, "weighted", True),
    ],
)


@FORMS
def test_rnn(hybrid, time_major, auxiliary, merge):
    """With hybrid weights and time first, the reference runs the whole sequence once for each step."""
    m = Layers(hybrid, time_major and not hybrid, auxiliary)
    operands = []
    for units in (4, 6):
        operands += [m.matrix(units, FEATURES), m.matrix(units, units), m.vector(units), m.state(units)]
    extra = [m.matrix(units, AUXILIARY) if auxiliary == "weighted" else None for units in (4, 6)]
    m.check("BIDIRECTIONAL_SEQUENCE_RNN", [*operands, m.auxiliary, *extra], merge)


@FORMS
@pytest.mark.parametrize("plain", [True, False])
def test_lstm(hybrid, time_major, auxiliary, merge, plain):
    """One that is not plain has no input gate, and has peepholes and a projection. With merged outputs and the batch
    first, the reference keeps the states of later batches outside their tensor."""
    m = Layers(hybrid, time_major, auxiliary, batch=1 if merge and not time_major else 2)
    cells, outputs = 4, 4 if plain else 3

    def gates(make, *shape):
        return [make(*shape) if plain or gate else None for gate in range(4)]

    operands = []
    for _ in range(2):
        operands += [*gates(m.matrix, cells, FEATURES), *gates(m.matrix, cells, outputs)]
        operands += [None] * 3 if plain else [None, m.matrix(cells), m.matrix(cells)]
        operands += gates(m.vector, cells)
        operands += [None] * 2 if plain else [m.matrix(outputs, cells), m.vector(outputs)]
    operands += [*(m.state(size) for size in (outputs, cells) * 2), m.auxiliary]
    for _ in range(2):
        operands += gates(m.matrix, cells, AUXILIARY) if auxiliary == "weighted" else [None] * 4
    m.check("BIDIRECTIONAL_SEQUENCE_LSTM", operands, merge, cell_clip=0.9)
