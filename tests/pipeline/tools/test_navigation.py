"""Getting around the report, in a real browser at 1280 x 720."""

import numpy as np
import pytest
from models import Model
from reference import random

import tosajit

LONG = "a/very/long/tensor/name;" * 12
WIDEST = "1,234,567.8"


def blocks():
    """Block n is nodes 3n to 3n + 2: a dense layer with a fused RELU, its residual sum, and a pass-through."""
    m = Model()
    x = m.input((1, 2, 64, 32), name=LONG)
    for n in range(20):
        weights = random((32, 32), seed=n) / 32
        y = m.add(
            "FULLY_CONNECTED", x, weights, None, shape=x.shape, keep_num_dims=True, fused_activation_function="RELU"
        )
        total = m.add("ADD", x, y, outputs=[m.tensor(x.shape, name=f"sum {n}")])[0]
        x = m.add("LOCAL_RESPONSE_NORMALIZATION", total, shape=x.shape, radius=1, bias=1.0, alpha=0.1, beta=0.5)
    return m.build(x)


def refused():
    """Nodes 1 and 3 have no lowering, and nothing uses node 4."""
    m = Model()
    x = m.input((4,))
    for operator in ("NEG", "CUSTOM:AnOperatorWithAVeryLongNameIndeedThatGoesOnAndOn", "ABS", "CUSTOM:Riddle"):
        x = m.add(operator, x, shape=(4,))
    m.add("EXP", x, shape=(4,))
    return m.build(x)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    for model in (blocks, refused):
        tosajit.report(model(), folder / f"{model.__name__}.html", seconds=0)
    return folder


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(viewport={"width": 1280, "height": 720}, offline=True)


@pytest.fixture
def show(tab, files):
    errors = []

    def note(error):
        errors.append(error)

    def run(fragment="", name="blocks"):
        tab.goto("about:blank")
        tab.goto((files / f"{name}.html").as_uri() + fragment)
        tab.wait_for_selector(".stage")
        return tab

    tab.on("pageerror", note)
    yield run
    tab.remove_listener("pageerror", note)
    assert errors == []


def chosen(page):
    return page.inner_text("#name").split()[0]


def address(page):
    return page.evaluate("location.hash")


def listed(page, position=2):
    return page.locator(f"#nodes tbody tr:not([hidden]) td:nth-child({position})").all_text_contents()


def centre(page, selector):
    box = page.locator(selector).bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def test_back_and_forward_go_through_the_chosen_nodes(show):
    page = show("#Add:1")
    for index in (3, 4, 4, 6):
        page.click(f"tr[data-node='{index}']")
    for _ in range(3):
        page.keyboard.press("ArrowDown")
    assert (chosen(page), address(page)) == ("FullyConnected:9", "#FullyConnected:9")
    for name in ("FullyConnected:6", "Add:4", "FullyConnected:3", "Add:1"):
        page.go_back()
        assert (chosen(page), address(page)) == (name, f"#{name}")
    page.go_forward()
    assert page.locator(".picked[data-node]").evaluate_all("all => all.map(e => e.dataset.node)") == ["3"] * 3


def test_a_held_key_ends_in_the_address(show):
    page = show("#Add:1")
    for _ in range(6):
        page.keyboard.down("ArrowDown")
    page.keyboard.up("ArrowDown")
    assert address(page) == "#Add:7"
    page.go_back()
    assert chosen(page) == "Add:1"


def test_links(show):
    page = show("#Add%3A4")
    assert chosen(page) == "Add:4"
    links = {"ReLu:9": "FullyConnected:9", "ConstantFilter:6": "FullyConnected:6", "7": "Add:7", "sum%205": "Add:16"}
    for fragment, name in (links | {"FullyConnected:3+ReLu:3+Add:4~1": "FullyConnected:3"}).items():
        page.goto(f"{page.url.partition('#')[0]}#{fragment}")
        assert chosen(page) == name and page.is_hidden("#notice")
    for fragment in ("Add:3", "Add:999", "%zz"):
        page.goto(f"{page.url.partition('#')[0]}#{fragment}")
        assert page.inner_text("#notice").startswith(f"This model has no layer “{fragment}”")
    page.click("tr.picked")
    assert page.is_hidden("#notice")


def test_sorting_shows_the_top_and_leaves_rows_without_a_figure_last(show):
    page = show("#Add:55")
    for falling in (True, False):
        page.eval_on_selector("#list .scroll", "list => list.scrollTop = 500")
        page.click("th[data-column=us]")
        assert page.eval_on_selector("#list .scroll", "list => list.scrollTop") == 0
        cells = listed(page, 4)
        times = [float(cell.replace(",", "")) for cell in cells[: cells.index("fused")]]
        assert times == sorted(times, reverse=falling) and set(cells[len(times) :]) == {"fused"}


def test_the_filter_and_its_history(show):
    page = show("#Add:1")
    page.fill("#filter", "relu:12")
    assert (listed(page), page.inner_text("#count")) == (["FullyConnected:12"], "1 of 60")
    page.keyboard.press("ArrowDown")
    assert chosen(page) == "FullyConnected:12"
    page.fill("#filter", "nonesuch")
    assert listed(page) == [] and "contains “nonesuch”" in page.inner_text("#nothing")
    page.go_back()
    page.goto("about:blank")
    page.go_back()
    assert (page.input_value("#filter"), listed(page)) == ("relu:12", ["FullyConnected:12"])
    assert page.is_hidden("#nothing")


def test_details_start_with_the_time_and_lead_to_the_neighbours(show):
    page = show("#Add:4")
    assert page.locator("#details h3").all_text_contents()[:3] == ["Time", "Neighbours", "Kernels"]
    assert page.locator("#from a").all_text_contents() == ["Normalization:2", "FullyConnected:3"]
    assert page.inner_text("#details p") == "None of its own: it is fused into FullyConnected:3"
    page.click("#from a")
    assert page.locator("#to a").all_text_contents() == ["FullyConnected:3", "Add:4"]
    page.click("#to a")
    assert (address(page), page.inner_text("#details strong")) == ("#FullyConnected:3", f"{listed(page, 4)[3]} µs")
    assert page.inner_text("#details code").startswith("matmul")
    assert page.inner_text("[data-stage=asm] pre div").startswith("matmul")


def test_the_graph_pans_zooms_and_fits(show):
    page, node = show("#Add:31"), "#graph .node.picked rect"
    start = centre(page, node)
    page.mouse.move(*centre(page, "#graph [data-node='30']"))
    page.mouse.down()
    page.mouse.move(*centre(page, "#graph [data-node='30']") + np.array([0, 100]), steps=3)
    page.mouse.up()
    assert chosen(page) == "Add:31" and centre(page, node)[1] == pytest.approx(start[1] + 100, abs=1)
    page.click("#larger")
    assert centre(page, node)[1] == pytest.approx(start[1] + 140, abs=2)
    page.mouse.move(*(place := centre(page, node)))
    width = page.locator(node).bounding_box()["width"]
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.wait_for_function(f"() => document.querySelector('{node}').getBoundingClientRect().width > {width + 9}")
    assert centre(page, node) == pytest.approx(place, abs=2)
    page.click("#fit")
    assert page.eval_on_selector(
        "#drawing .scroll", "e => [e.scrollWidth - e.clientWidth, e.scrollHeight - e.clientHeight]"
    ) == [0, 0]
    page.click("#fit")
    assert centre(page, node)[1] == pytest.approx(start[1], abs=2)
    page.click("#graph [data-node='30']")
    assert chosen(page) == "FullyConnected:30"


def test_arrow_keys_scroll_a_listing(show):
    page = show("#FullyConnected:3")
    page.click("[data-stage=asm] pre")
    page.keyboard.press("ArrowDown")
    page.wait_for_function("() => document.querySelector('[data-stage=asm] pre').scrollTop > 0")
    assert chosen(page) == "FullyConnected:3"


@pytest.mark.parametrize(("name", "fragment"), [("blocks", "#0"), ("refused", "")])
def test_nothing_is_cut_off(show, name, fragment):
    page = show(fragment, name)
    page.eval_on_selector_all("#nodes tr:last-child td:nth-child(4)", f"all => all.map(e => e.innerText = '{WIDEST}')")
    parts = "html, header, section, .bar, #list .scroll, td, th, #details, #details .tensor, #stages, pre"
    wide = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.outerHTML.slice(0, 80))"
    assert page.eval_on_selector_all(parts, wide) == []
    assert page.evaluate("document.documentElement.scrollHeight") == 720
    assert page.locator("#drawing h2").bounding_box()["height"] < 25
    assert max(page.eval_on_selector_all("#graph g text", "all => all.map(e => e.getBBox().width)")) < 174


def test_a_refused_model_lists_its_reasons_and_calls_no_used_node_unused(show):
    page = show(name="refused")
    assert listed(page, 1) == ["1", "3", "0", "2", "4"]
    assert ["has no lowering" in reason for reason in listed(page, 3)] == [True, True, False, False, False]
    for index, words in {0: "It is supported", 3: "Not reached", 4: "nothing uses its result"}.items():
        page.click(f"tr[data-node='{index}']")
        assert words in page.inner_text("[data-stage=tosa]")
    page.fill("#filter", "no lowering")
    assert listed(page, 1) == ["1", "3"]
