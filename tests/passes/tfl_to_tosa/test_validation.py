"""Validating one op of each form gives the verdict on the whole module."""

import pytest
from mlir import ir

from tosajit.dialects.modules import new_context
from tosajit.dialects.tosa.validation import is_valid, violations

PRODUCT = """
  %s{0} = "tosa.const"() {{values = dense<{2}> : tensor<1xi8>}} : () -> tensor<1xi8>
  %y{0} = tosa.mul %{1}, %{1}, %s{0} : (tensor<4x{1}>, tensor<4x{1}>, tensor<1xi8>) -> tensor<4x{3}>"""


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize(
    ("odd", "valid"), [(("i32", 3, "i32"), True), (("i32", 64, "i32"), False), (("i8", 0, "i8"), False)]
)
def test_one_op_among_its_like(place, odd, valid):
    ops = "".join(PRODUCT.format(i, *(odd if i == place else ("i32", 0, "i32"))) for i in range(3))
    module = ir.Module.parse(
        f"func.func @main(%i8: tensor<4xi8>, %i32: tensor<4xi32>) {{{ops}\n return }}", new_context()
    )
    before = str(module)
    assert is_valid(module) == (not violations(module)) == valid
    assert str(module) == before
