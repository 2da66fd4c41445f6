import shutil

import numpy as np
import pytest
from helpers import CARSEATS_TEST, CARSEATS_TRAIN, assert_holds, gaussian
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import linmod

NAMES = ["<script>alert(1)</script>", "$x$", "a|b", "50%_&", r"$\frac$"]


def awkward():
    y, *columns = gaussian(80, len(NAMES), effects=np.ones(len(NAMES))).values()
    return {"<b>$y$": y, **dict(zip(NAMES, columns, strict=True)), "g": ["<img src=x>", "a"] * 40}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()


def opened(browser, path, width):
    """The text of a page that has run nothing, fetched nothing and fitted the width."""
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happening: events.append(happening))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    assert events == [path.as_uri()]
    assert page.locator("script, img, iframe").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("figure svg").count() == page.locator("figcaption").count() >= 6
    return page.locator("body").text_content()


@pytest.mark.slow
@pytest.mark.parametrize("width", [1200, 360])
def test_carseats_report(browser, width, tmp_path):
    chosen = linmod.select("Sales ~ .", CARSEATS_TRAIN, remove=0.2)
    chosen.report(tmp_path / "report.html", CARSEATS_TRAIN, test=CARSEATS_TEST)
    text = opened(browser, tmp_path / "report.html", width)
    order = ["Verdicts", "Validated RMSE", "Test RMSE", "Actual against", "Coefficients"]
    order += ["Search path", "Stability", "Q-Q", "What was read", "remove=0.2", linmod.__version__]
    assert [text.index(words) for words in order] == sorted(text.index(words) for words in order)


@pytest.mark.slow
def test_names_stay_text_in_the_page_and_its_plots(browser, tmp_path):
    data = awkward()
    linmod.select("<b>$y$", data, keep="g").report(tmp_path / "report.html", data)
    text = opened(browser, tmp_path / "report.html", 360)
    assert_holds(text, *NAMES[:4], "<img src=x>", "Predicted <b>$y$")


def test_names_stay_text_in_markdown_and_latex():
    result = linmod.compare([linmod.fit("<b>$y$", awkward())])
    assert_holds(result.to_markdown(), "&lt;script&gt;", r"\$x\$", r"a\|b", r"50%\_&amp;")
    assert_holds(result.to_latex(), r"\textless{}script", r"\$x\$", r"a\textbar{}b", r"50\%\_\&")
    assert "<script>" not in result._repr_html_()


@pytest.mark.slow
def test_plots_are_figures(tmp_path):
    data = awkward()
    figures = linmod.fit("<b>$y$", data).plot(data)
    assert {"residuals_fitted", "qq", "scale_location", "leverage"} < set(figures)
    for figure in figures.values():
        assert isinstance(figure, Figure)
        figure.savefig(tmp_path / "plot.png")  # would raise if a name were taken for mathematics
    points = figures["actual_predicted"].axes[0].collections[0].get_offsets()
    assert (points[:, 1] == data["<b>$y$"]).all()


@pytest.mark.slow
def test_a_million_rows_make_a_small_report_that_shows_the_extreme_row(browser, tmp_path):
    data = gaussian(10**6, 3)
    data["y"][765_432] += 30
    linmod.fit("y", data).report(tmp_path / "report.html", data, test=gaussian(10**5, 3, seed=1))
    assert (tmp_path / "report.html").stat().st_size < 2 * 10**6
    assert opened(browser, tmp_path / "report.html", 1200).count("765433") >= 3


@pytest.mark.slow
def test_long_names_leave_room_for_the_figures(browser, tmp_path):
    data = gaussian(60, 1) | {"g": [f"{'Long_level_' * 12}{end}" for end in "abc"] * 20}
    model = linmod.fit("y ~ x0 * g", data)
    model.report(tmp_path / "report.html", data, test=data, by="g")
    assert_holds(opened(browser, tmp_path / "report.html", 360), "level_b", "level_c")
    page = browser.new_page(viewport={"width": 1000, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    hidden = "grids => grids.map(grid => grid.scrollWidth - grid.clientWidth)"
    assert set(page.locator(".grid").evaluate_all(hidden)) == {0}
    names = [text.get_text() for text in model.plot(data)["effect_g"].axes[0].get_yticklabels()]
    assert len(set(names)) == 3
