"""Results as text and as HTML."""

from xml.etree import ElementTree

from samples import DIGITS

import tosajit
from tosajit import Comparison, Difference, KernelTime, Profile


def cells(result):
    rows = ElementTree.fromstring(result._repr_html_()).iter("tr")
    return [[cell.text or "" for cell in row] for row in rows]


def test_a_profile_shows_each_kernel():
    product = KernelTime(("FullyConnected:0", "ReLu:0"), (0,), "matmul", 1500.0, 3000, 4.0, 0.5)
    profile = Profile(2000.0, (product, KernelTime(("Abs:1",), (1,), "map", 500.0, 0, None, None)), {"int8": 8.0})
    assert cells(profile)[1:] == [
        ["FullyConnected:0 ReLu:0", "matmul", "1,500.0", "75%", "3,000", "4.0", "50%"],
        ["Abs:1", "map", "500.0", "25%", "", "", ""],
    ]
    assert str(profile) == repr(profile)
    assert str(profile).splitlines()[3].split() == ["Abs:1", "map", "500.0", "25%"]
    assert str(profile).endswith("2,000.0 µs in 2 kernels\nOne core's measured limit in int8 is 8 Gop/s")


def test_names_stay_text():
    name = "<img src=x>&[red]\x1b[2J\n"
    shown = "<img src=x>&[red]\\x1b[2J\\n"
    comparison = Comparison("reference", (Difference(0, name, name, 4, 1, 2.0),), ())
    assert cells(comparison)[1] == ["0", shown, shown, "4", "1", "2"]
    assert "<img" not in comparison._repr_html_()
    assert str(comparison).count(shown) == 4


def test_a_comparison_prints_as_its_command_does(command):
    printed = [line.rstrip() for line in command("compare model.tflite").out.splitlines()]
    assert str(tosajit.compare("model.tflite")).splitlines() == printed


def test_the_types_of_results_are_exported():
    image = tosajit.compile(DIGITS).inputs[0]
    assert (type(image), type(image.quantization)) == (tosajit.TensorInfo, tosajit.Quantization)
    assert type(tosajit.check(DIGITS)[0]) is tosajit.NodeSupport
    assert all(hasattr(tosajit, name) and name in dir(tosajit) for name in tosajit.__all__)
    assert not hasattr(tosajit, "Profiles")
