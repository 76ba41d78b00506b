"""The report, in a real browser."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import Model
from samples import DIGITS, dense, unsupported
from twins import DATA, float_twin, int8_twin

import tosajit
from tosajit.tools.report.layout import BOX, WIRE, lay_out

HOSTILE = '</script><img src=x onerror="document.title=1"><!--\n\'"`${x}$style &amp; \\ node = 7 : loc("Neg:9")'


@pytest.fixture
def show(browser, tmp_path):
    """Opens a model's report. The page must ask for no other file and log no error."""
    page, events = browser.new_page(viewport={"width": 1280, "height": 720}, offline=True), []
    page.on("request", lambda request: events.append(request.url))
    page.on("pageerror", events.append)
    page.on("console", lambda message: events.append(message.text))
    path = tmp_path / "report.html"

    def run(model, fragment="", **keywords):
        tosajit.report(model, path, seconds=0, **keywords)
        page.goto(path.as_uri() + fragment)
        page.wait_for_selector(".stage")
        return page

    yield run
    page.close()
    assert events == [path.as_uri()]


def column(page, position):
    return page.locator(f"#nodes tbody tr:visible td:nth-child({position})").all_text_contents()


def test_a_product_keeps_its_time_when_an_earlier_layer_is_fused_into_it(show):
    m = Model()
    rows = m.add(
        "FULLY_CONNECTED", m.input((1, 8, 16)), m.constant(np.ones((16, 16), np.float32)), None, keep_num_dims=True
    )
    page = show(m.build(m.add("BATCH_MATMUL", rows, m.input((1, 16, 24)), adj_y=False)))
    data = json.loads(page.text_content("#data"))
    assert [node["macs"] for node in data["nodes"]] == [8 * 16 * 16, 8 * 16 * 24]


def test_choosing_a_node_shows_it(show):
    page = show(DIGITS, "#Pooling2d:1")
    assert page.inner_text("#name") == "Pooling2d:1 MAX_POOL_2D"
    page.click("#graph .node:has-text('Convolution2d:2')")
    assert (page.inner_text("#name"), page.inner_text("#support")) == ("Convolution2d:2 CONV_2D", "supported")
    assert "Convolution2d:2" in page.inner_text("#nodes .picked")
    assert "16 scales on axis 0" in page.inner_text("#details") and "zero point -128" in page.inner_text("#details")
    for stage in ("tfl", "vector", "llvm"):
        page.click(f"#toggles button:text-is('{stage}')")
    assert page.locator(".stage").count() == 7
    assert page.locator("[data-stage=tosa] .op").all_text_contents() == ["tosa.conv2d", "tosa.rescale", "tosa.clamp"]
    page.check("#constants")
    for stage in ("tfl", "tosa"):
        lines = page.locator(f"[data-stage={stage}] pre div").all_text_contents()
        assert lines == tosajit.lower(DIGITS, stage, node=2).splitlines()
    page.keyboard.press("ArrowDown")
    assert page.inner_text("#name").startswith("Pooling2d:3")


def test_the_table_sorts_and_filters_and_the_graph_is_coloured_by_time(show):
    page = show(DIGITS)
    assert column(page, 1) == list("0123456")
    page.click("th:has-text('MACs')")
    assert column(page, 1)[:3] == ["2", "0", "5"]
    page.click("th:has-text('MACs')")
    assert column(page, 1)[:3] == ["5", "0", "2"]
    page.fill("#filter", "max_pool")
    assert column(page, 2) == ["Pooling2d:1", "Pooling2d:3"]
    data = json.loads(page.text_content("#data"))
    times = [node["us"] for node in data["nodes"]]
    assert sum(times) == pytest.approx(data["us"])
    blues = page.eval_on_selector_all(
        "#graph .node rect", r"boxes => boxes.map(box => +getComputedStyle(box).fill.match(/[\d.]+/g)[2])"
    )
    by_time = [blue for _, blue in sorted(zip(times, blues, strict=True))]
    assert by_time == sorted(blues, reverse=True) and by_time[0] > by_time[-1] > 0


def test_against_a_float_model_it_opens_at_the_worst_layer_and_plots_the_ratios(show):
    spoiled = int8_twin(("other", "second", "logits"), spoiled=1, factor=0.25)
    accuracy = tosajit.compare(spoiled, DATA, against=float_twin())
    page = show(spoiled, against=float_twin(), inputs=DATA)
    assert page.inner_text("#name").startswith("FullyConnected:1") and "on 40 samples" in page.inner_text("#accuracy")
    assert column(page, 4) == ["no match", *(f"{node.snr_db:.1f}" for node in accuracy.nodes[1:])]
    assert page.inner_text("#details strong") == f"Own SNR {accuracy.nodes[1].own_snr_db:.1f} dB"
    worst, better = (dot.bounding_box()["y"] for dot in page.locator("#plot circle").all())
    assert worst > better
    heats = "boxes => boxes.map(box => parseInt(box.style.getPropertyValue('--heat')))"
    unmatched, worst, better = page.eval_on_selector_all("#graph .node", heats)
    assert (unmatched, worst) == (0, 100) and better < 10
    page.click("th[data-column=own]")
    assert column(page, 1) == ["1", "2", "0"]
    page.select_option("#measure", "clipped")
    assert page.eval_on_selector_all("#graph .node", heats) == [0, 100, 0]
    page.select_option("#measure", "time")
    assert column(page, 1) == ["0", "1", "2"] and "µs" in page.text_content("#graph .node.picked")


def test_a_model_that_does_not_compile_opens_at_the_reason(show):
    page = show(unsupported(HOSTILE))
    assert page.inner_text("#support") == "not supported"
    assert f"the custom operator {HOSTILE} has no lowering" in page.text_content("#details")
    assert page.locator("#graph .refused").count() == 2 and page.locator("img").count() == 0
    assert "tfl.custom" in page.inner_text("[data-stage=named]")


def test_hostile_names_stay_text_in_the_report(show, tmp_path):
    (path := tmp_path / "<b>.tflite").write_bytes(dense(name=HOSTILE))
    page = show(path)
    assert page.title() == "<b>.tflite · tosajit"
    assert HOSTILE in page.locator("#details .tensor").all_text_contents()
    assert HOSTILE in page.locator("#graph .port title").all_text_contents()
    assert page.locator("img, b").count() == 0


def test_hostile_names_stay_text_in_dumps_and_json(command):
    m = Model()
    y = m.tensor((2,), name=HOSTILE + "y")
    m.add("NEG", m.input((2,), name=HOSTILE), outputs=[y])
    Path("m.tflite").write_bytes(m.build(y))
    command("lower m.tflite --dump-dir dump")
    for name in ("1-tfl", "2-named", "3-tosa"):
        model = tosajit.compile(f"dump/{name}.mlir")
        assert (model.inputs[0].name, model.outputs[0].name) == (HOSTILE, HOSTILE + "y")
    assert json.loads(command("compare m.tflite --json").out)["outputs"][0]["name"] == HOSTILE + "y"
    assert len(command("compare m.tflite").out.splitlines()) == 6
    assert command("lower m.tflite --to tfl --node 0").out.count("\n") == 1
    Path("u.tflite").write_bytes(unsupported(HOSTILE))
    assert json.loads(command("check u.tflite --json", 1).out)["nodes"][0]["operator"] == HOSTILE


def test_800_nodes(show, tmp_path):
    m, shape = Model(), (1, 8)
    x = m.input(shape)
    for _ in range(200):
        branches = [m.add(operator, x, shape=shape) for operator in ("NEG", "ABS")]
        x = m.add("ADD", x, m.add("MUL", *branches, shape=shape), shape=shape)
    page = show(m.build(x))
    assert page.locator("#graph .node").count() == page.locator("#nodes tbody tr").count() == 800
    assert (tmp_path / "report.html").stat().st_size < 2_000_000
    page.fill("#filter", "Mul:798")
    page.click("#nodes tbody tr:visible")
    assert 0 < page.locator("#graph .node.picked").bounding_box()["y"] < 720
    assert "tosa.mul" in page.inner_text("[data-stage=tosa]")
    page.click("#wide")
    assert page.locator("#drawing").bounding_box()["width"] > 800


def test_the_command_writes_the_page_and_spares_the_model(command):
    assert command("report model.tflite -o out/r.html --seconds 0").out == "wrote out/r.html\n"
    assert '"name":"Convolution2d:2"' in Path("out/r.html").read_text()
    assert "which this command reads" in command("report model.tflite -o model.tflite", 1).err
    Path("f.tflite").write_bytes(Path("model.tflite").read_bytes())
    assert "which this command reads" in command("report model.tflite --against f.tflite -o f.tflite", 1).err
    assert "found no float model" in command("report model.tflite -i x.npy -o r.html", 1).err
    np.save("x.npy", np.zeros((3, 8, 8, 1), np.int8))
    command("report model.tflite --against f.tflite -i x.npy -o r.html --seconds 0")
    assert '"against":"f.tflite","samples":3' in Path("r.html").read_text()


@given(st.lists(st.sets(st.integers(0, 99), max_size=3), min_size=1, max_size=40))
def test_in_the_layout_edges_go_down_and_nothing_overlaps(choices):
    parents = [sorted({choice % box for choice in chosen}) if box else [] for box, chosen in enumerate(choices)]
    layout = lay_out(parents, inputs=1)
    for box, sources in enumerate(parents):
        for source in sources:
            assert layout.rows[source] < layout.rows[box]
            assert all((source, row) in layout.wires for row in range(layout.rows[source] + 1, layout.rows[box]))
    places = [(row, x, BOX) for row, x in zip(layout.rows, layout.centres, strict=True)]
    places += [(row, x, WIRE) for (_, row), x in layout.wires.items()]
    for (row, x, width), (next_row, next_x, next_width) in itertools.pairwise(sorted(places)):
        assert row != next_row or next_x - x > (width + next_width) / 2 - 1e-6
