import numpy as np
import pytest
from models import Model
from reference import assert_matches

import tosajit

BYTES = np.arange(-128, 128, dtype=np.int8)


def leaky_relu(alpha, before, after):
    m = Model()
    return m.build(m.add("LEAKY_RELU", m.input((256,), "int8", q=before), alpha=alpha, q=after))


def test_leaky_relus_are_mostly_computed_and_always_exact():
    rng, computed = np.random.default_rng(0), 0
    for alpha in (0.01, 0.1, 0.2, 0.3, 0.5, 1.7, -0.25) * 4:
        before = (0.05, int(rng.integers(-100, 100)))
        after = (0.05 * rng.uniform(0.5, 1.2), int(rng.integers(-128, 20)))
        module = tosajit.lower(content := leaky_relu(alpha, before, after), "kernels", cpu="x86-64-v3")
        computed += "kernel.hinge" in str(module)
        assert_matches(content, BYTES)
    assert computed >= 24


@pytest.mark.parametrize("cpu", ["znver4", "cortex-a76"])
def test_a_cpu_with_quick_tables_keeps_them(cpu):
    assert "kernel.table" in str(tosajit.lower(leaky_relu(0.2, (0.05, 3), (0.04, -50)), "kernels", cpu=cpu))
