"""The Fourier transform."""

from ..modules import create
from .tensor import Tensor, tensor_type, wrap


def rfft2d(x: Tensor) -> list[Tensor]:
    """The real and the imaginary parts [N, H, W / 2 + 1] of planes [N, H, W], where H and W are powers of two."""
    part = tensor_type((*x.shape[:2], x.shape[2] // 2 + 1), x.element)
    return [wrap(result) for result in create("tosa.rfft2d", [x.use()], [part, part]).results]
