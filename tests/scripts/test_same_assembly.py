"""scripts/same_assembly.py overlooks the names of symbols, and nothing else."""

import pytest
from same_assembly import first_difference

LISTING = """
run:
\tcallq\t"Add:0"
\tcallq\tmap_1
"Add:0":
.LBB1_1:
\tvaddps\t.LCPI1_0(%rip), %ymm0, %ymm0
\tjne\t.LBB1_1
map_1:
\tcallq\tmemcpy
.LCPI1_0:
\t.long\t7
"""


def test_names_of_symbols_are_overlooked():
    renamed = LISTING.replace('"Add:0"', "add").replace("map_1", '"Map:1"').replace("1_", "9_")
    assert first_difference(LISTING, renamed) is None


@pytest.mark.parametrize(
    ("old", "new", "function"),
    [
        ("%ymm0\n", "%ymm1\n", '"Add:0"'),
        ("callq\tmap_1", 'callq\t"Add:0"', "run"),
        ("memcpy", "memset", "map_1"),
        ("\t.long\t7\n", "", "map_1"),
    ],
)
def test_a_difference_names_its_function(old, new, function):
    assert first_difference(LISTING, LISTING.replace(old, new)).startswith(f"differs in {function}")
