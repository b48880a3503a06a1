"""Plotly's charts, on the page and in an exported file."""

import json

import pytest
from playwright.sync_api import expect

from components.examples import TEXTS
from tests.browser.actions import (
    click_token,
    export,
    open_surprise_tab,
    plotted,
    point_at,
    score,
    wait_for_charts,
)

TYPO = TEXTS["A typo"][0]


def test_plotly_comes_from_our_server_after_the_first_screen(page):
    open_surprise_tab(page)
    expect(page.locator(".single .heatmap")).to_have_text(TYPO)
    assert page.evaluate("window.Plotly") is None
    asked = []
    page.on("request", note := lambda request: asked.append(request.url))
    page.set_viewport_size({"width": 1280, "height": 500})
    score(page, "Owls hunt")
    expect(page.locator(".next-bars:not(.empty)")).to_be_attached()
    assert not [url for url in asked if "plotly" in url]  # no chart is in view yet
    wait_for_charts(page)
    page.remove_listener("request", note)
    assert f"{page.url}gradio_api/scripts/plotly/plotly.min.js" in asked


def test_charts_and_heatmap_point_at_each_other_without_the_server(page, smol):
    score(page, TYPO)
    wait_for_charts(page)
    tokens, charts = smol.score(TYPO).tokens, page.locator("#charts .chart")
    selected = page.locator(".single .heatmap .selected")
    click_token(page, "look")
    expect(page.locator(".single .lead").first).not_to_have_text("…")
    page.context.set_offline(True)
    expect(charts.locator(".marker:visible")).to_have_count(3)
    point_at(page, charts.first.locator(".point").nth(4))
    expect(selected).to_have_text("time")
    page.mouse.move(0, 0)
    expect(selected).to_have_text("look")
    index = [token.text for token in tokens].index(" look")
    ring, dot = (
        charts.last.locator(p).bounding_box() for p in (".marker", f".point >> nth={index}")
    )
    for side, size in (("x", "width"), ("y", "height")):
        assert ring[side] + ring[size] / 2 == pytest.approx(dot[side] + dot[size] / 2, abs=1.5)
    point_at(page, charts.nth(1).locator(".point path").first)
    expect(page.locator(".single .heatmap")).to_have_attribute("data-lit", "0")
    is_lit = "all => all.map((span) => getComputedStyle(span).boxShadow !== 'none')"
    lit = page.locator(".single [data-token]").evaluate_all(is_lit)
    assert lit == [token.rank <= 10 for token in tokens]


def test_a_chart_is_zoomed_saved_and_exported_as_python_draws_it(visit, page, smol, tmp_path):
    text = "Owls <b>hunt</b> 🦔🦔."
    score(page, text)
    scores, charts = smol.score(text), page.locator("#charts .chart")
    assert sum(plotted(charts.nth(1))[0]["y"]) == len(scores.tokens)  # not the fewer spans
    width = "(plot) => plot.layout.xaxis.range[1] - plot.layout.xaxis.range[0]"
    whole = charts.first.locator(".plot").evaluate(width)
    charts.first.hover()
    charts.first.get_by_label("Zoom in").click()
    assert charts.first.locator(".plot").evaluate(width) == pytest.approx(whole / 2)
    with page.expect_download() as saved:
        charts.first.get_by_label("Download plot").click()
    assert smol.name in saved.value.path().read_text()
    alone = visit(export(page, "HTML", tmp_path).as_uri(), offline=True)
    for n, kind in enumerate(["surprisal", "ranks", "entropy"]):
        (ours,) = json.loads(scores.plot(kind).to_json())["data"]
        for chart in (charts.nth(n), alone.locator(".charts .chart").nth(n)):
            assert plotted(chart)[0]["y"] == pytest.approx(ours["y"], abs=1e-3)


def test_a_long_texts_chart_is_small_and_its_mean_stands_out(visit, small_address):
    page = visit(small_address)
    score(page, "".join(f"Owls hunt by the river {n}.\n" for n in range(400)))
    wait_for_charts(page)
    chart = page.locator("#charts .chart").first
    peaks, mean = (trace["line"] for trace in plotted(chart))
    assert mean["width"] > 2 * peaks["width"]
    assert mean["color"] != peaks["color"]
    assert page.locator("#charts *").count() < 2000
    point_at(page, chart.locator(".nsewdrag"))
    # Plotly reports a moving pointer only now and then, and a click goes by its last report.
    page.wait_for_function("document.querySelector('.single .selected').dataset.token > 2000")
    expect(chart.locator(".hovertext")).to_be_visible()
    page.mouse.down()
    page.mouse.up()
    expect(page.locator(".single .heatmap .selected")).to_be_in_viewport()
    assert int(page.locator(".single .selected").get_attribute("data-token")) > 2000
