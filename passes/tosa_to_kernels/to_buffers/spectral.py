"""The Fourier transform."""

import numpy as np

from tosajit.dialects.errors import require
from tosajit.dialects.kernel import Builder, Fourier, Ref
from tosajit.dialects.limits import spend

from .registry import Op, reads


@reads("rfft2d")
def rfft2d(builder: Builder, op: Op, x: Ref) -> list[Ref]:
    require(op.results[1] == op.result, "expected real and imaginary parts of one type")
    count = max(*x.shape[1:], 2) // 2
    spend("generated_bytes", 16 * count, f"the roots of unity for a length of {2 * count:,}")
    angles = -np.pi / count * np.arange(count)
    roots = Ref.constant(np.stack([np.cos(angles), np.sin(angles)]))
    both = builder.kernel(Fourier(), {"input": x, "roots": roots}, Ref.new(x.element, (2, *op.result.shape)))
    return [both.slice_axis(0, part, 1).select((1, 2, 3)) for part in (0, 1)]
