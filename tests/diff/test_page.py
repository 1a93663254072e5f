"""The HTML report, in a real browser."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import nnapi
from nnapi._diff.measure import Difference
from support.planted import Plant, edge_tile, nan, one_element, planted

HOSTILE = "</title></td><script>document.title='run'</script><img src=x>\"'&amp;[red]{{7*7}} 名"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, which must ask for nothing but itself and raise no error."""
    page, events = browser.new_page(), []
    page.on("request", lambda request: events.append(request.url))
    page.on("pageerror", events.append)
    page.on("console", events.append)
    path = tmp_path / "report.html"

    def show(report):
        report.save_html(path)
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert events == [path.as_uri()]


def names(page):
    return page.locator("#nodes tbody tr:visible .name").all_text_contents()


def test_charts_heat_maps_and_a_table_that_sorts_and_filters(show, network):
    backend = planted(Plant("conv1", edge_tile), Plant("relu3", nan))
    page = show(nnapi.diff(network, backends=["wasm", backend]))
    assert page.inner_text("h1") == "A node is at fault"
    assert [chart.locator("circle.faulty").count() for chart in page.locator(".chart").all()] == [
        0,
        2,
    ]
    tile = page.locator(".heat-map").first.evaluate(
        "map => [...map.querySelectorAll('.wrong')].map(it => [it.getBBox().x, it.getBBox().y])"
    )
    assert np.min(tile, axis=0).tolist() == [21, 18]

    page.get_by_role("button", name="absolute").click()
    assert names(page)[:2] == ["relu3", "conv1"]
    page.get_by_role("button", name="absolute").click()
    assert names(page)[-2:] == ["conv1", "relu3"]
    page.locator("circle.faulty").first.click()
    assert page.inner_text("tr:target .name") == "conv1"
    page.fill("#filter", "Wrong")
    assert names(page) == ["conv1", "relu3"]


def test_names_stay_text(show, build):
    label = HOSTILE + "\x1b[2J\n\0\ud800"
    shown = HOSTILE + r"\x1b[2J\n\x00\ud800"
    graph = build(lambda builder, x: builder.neg(x, label=label), **{HOSTILE: np.zeros((), "f4")})
    report = nnapi.diff(graph, backends=[planted(Plant(label, one_element))])
    page = show(report)
    assert names(page) == [shown] and shown in page.inner_text(".fault h3")
    assert (page.title(), page.locator("img").count()) == ("nnapi diff: graph", 0)
    assert str(report).count(shown) == 3


def test_a_finding_is_drawn_among_its_neighbours_and_ranges_beside_limits(show, network_file):
    backend = planted(Plant("conv1", edge_tile), Plant("conv2", edge_tile))
    page = show(nnapi.diff(network_file, backends=[backend]))
    assert page.locator(".fault h3").all_text_contents() == ["planted: conv2d is wrong, at 2 nodes"]
    boxes = page.locator(".graph g title").all_text_contents()
    assert boxes in (["relu0", "conv1", "relu1"], ["relu1", "conv2", "relu2"])
    assert page.locator("h3:has(+ .chart)").all_text_contents() == ["planted", "ONNX file"]
    relu = page.locator("#node-1-1 td").all_text_contents()
    assert relu[-3].startswith("0 to ") and relu[-2] == "float32: ±3.4028e+38"


def test_five_thousand_nodes_are_shown_a_page_at_a_time(show, network):
    report = nnapi.diff(network, backends=[planted(Plant("conv0", edge_tile))])
    run, [_, relu, *_] = report.backends["planted"], report._outline
    exact = replace(run.nodes[1], accumulated=Difference())
    nodes = [
        replace(exact if n % 2 else run.nodes[2], position=n, label=f"n{n}") for n in range(5000)
    ]
    run = replace(run, nodes=tuple(nodes))
    page = show(replace(report, backends={"planted": run}, _outline=[relu] * 5000))
    assert len(names(page)) == 200 and page.locator("circle").count() < 400
    levels = page.locator("polyline").evaluate("line => [...line.points].map(it => it.y)")
    assert len(set(levels)) == 1 and levels[0] < 100
    page.locator("circle").last.dispatch_event("click")
    assert page.inner_text("tr:target .name") == "n0"
    page.get_by_role("button", name="Next").click()
    assert names(page)[0] == "n200"
    page.fill("#filter", "n4999")
    assert names(page) == ["n4999"]
