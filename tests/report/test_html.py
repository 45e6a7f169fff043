"""The page, in a real browser."""

import os
import shutil
from dataclasses import replace

import pytest

from pytest_cudamatrix._compare.diff import compare
from pytest_cudamatrix._compare.listing import Listing
from pytest_cudamatrix._cuda.arch import Arch
from pytest_cudamatrix._report.baseline import inventory_of_report
from pytest_cudamatrix._report.diff_result import DiffResult
from pytest_cudamatrix._report.model import ProjectTest
from pytest_cudamatrix._report.writing import write_diff, write_report

from .samples import (
    MARKUP,
    against,
    cell,
    full_cell,
    kernel,
    markup_report,
    matrix,
    report,
    with_kernels,
)

OPTIONS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,1000"
)


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    chromedriver = shutil.which("chromedriver")
    if not (chromium and chromedriver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for option in OPTIONS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(option)
    # Given a driver, Selenium downloads nothing.
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield driver


class Page:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.browser.execute_script(script, selector)

    def choose(self, name, value):
        self.find(f'select[name={name}] option[value="={value}"]').click()

    def open_cell(self, number=1):
        from selenium.webdriver.support.wait import WebDriverWait

        place = f".cell:nth-child({number})"
        self.find(f"{place} summary").click()
        WebDriverWait(self.browser, 30, 0.02).until(lambda _: self.texts(f"{place} dt"))
        return dict(zip(self.texts(f"{place} dt"), self.texts(f"{place} dd"), strict=True))

    @property
    def count(self):
        return self.find("#cells h2 small").text


@pytest.fixture
def show(browser, tmp_path):
    def show(result, write=write_report):
        write(result, tmp_path / "report.html")
        browser.get((tmp_path / "report.html").as_uri())
        return Page(browser)

    yield show
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_a_square_says_its_statuses_and_a_click_lists_its_cells(show):
    page = show(matrix())
    square = page.find('#grid [data-toolkit="13.0"][data-compiler=nvcc][data-arch="90"]')
    assert "1 native" in square.text and "1 failed" in square.text
    square.click()
    assert page.texts(".cell code") == [
        "test_k.py::test_1[cuda13.0-nvcc-sm90]",
        "test_k.py::test_0[cuda13.0-nvcc-sm90]",
    ]
    assert 'scan.cu(7): error: identifier "wrap"' in page.open_cell()["diagnosis"]
    square.click()
    assert page.count == "40 of 40"


def test_filters_combine(show):
    page = show(matrix())
    steps = [
        ("status", "built", 16),
        ("toolkit", "12.9", 8),
        ("compiler", "nvrtc", 4),
        ("arch", "120", 2),
    ]
    for name, value, count in steps:
        page.choose(name, value)
        assert page.count == f"{count} of 40"
    page.find("#clear").click()
    page.find("#cells [name=text]").send_keys("WRAP undefined\n")
    assert page.texts(".cell code") == ["test_k.py::test_1[cuda13.0-nvcc-sm90]"]


def test_a_whole_list_is_not_listed_as_run_under_an_architecture_that_only_built(show):
    page = show(report(cell("native", "80 90")))
    page.choose("arch", "80")
    assert page.find(".cell .chip").text.endswith("built")
    page.choose("status", "native")
    assert page.count == "0 of 1"


def test_a_cell_shows_all_that_is_known(show):
    page = show(report(full_cell()))
    facts = page.open_cell()
    assert facts["command"] == "nvcc '-DNAME=a b' scan.cu"
    assert facts["images"] == "sm_90, compute_90 (ISA 8.8)"
    assert facts["ran"] == "sm_90 native on Example GPU (sm_90), driver CUDA 13.0"
    assert facts["fuzzing"].startswith("5 examples: 4 native, 1 failed")
    assert page.texts(".cell td") == [
        "scan",
        "sm_90",
        "32",
        "8",
        "8",
        "1024",
        "0",
        *["unknown"] * 2,
    ]


def test_a_spill_under_one_toolkit_stands_out(show):
    page = show(matrix())
    assert page.texts(".spill b") == ["\N{BLACK UP-POINTING TRIANGLE} 48 B spilled"]
    column = page.find(".spill").get_property("cellIndex")
    assert page.texts("#resources thead th")[column] == "CUDA 13.0 nvcc"


def test_it_follows_the_colour_scheme(show, browser):
    page, backgrounds = show(matrix()), []
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        backgrounds.append(page.find("body").value_of_css_property("background-color"))
    assert backgrounds == ["rgba(15, 18, 23, 1)", "rgba(245, 246, 248, 1)"]


def test_no_text_becomes_markup(show, browser):
    page = show(markup_report())
    for number in (1, 2):
        assert page.open_cell(number)["notes"].startswith("</script><img src=x")
    assert (page.texts("img"), len(page.texts("script"))) == ([], 2)
    assert browser.title == "CUDA matrix: failed"
    page.find("#grid button").click()
    assert page.count == "1 of 2"


def test_ten_thousand_cells_come_a_page_at_a_time_with_failures_first(show):
    page = show(matrix(500))
    assert page.count == "10000 of 10000"
    assert page.find(".cell .chip").text.endswith("failed")
    page.find("#cells .more").click()
    assert len(set(page.texts(".cell code"))) == 200
    page.find("#cells [name=text]").send_keys("test_499[")
    assert page.count == "20 of 10000"


def test_a_project_s_own_tests_and_the_cells_that_build_are_named(show):
    own = (ProjectTest("Blur.Edges", "failed", "it differs", 1.5),)
    page = show(report(cell("failed", "75", project_tests=own), cell("native", "80")))
    facts = page.open_cell()
    assert facts["project's tests"].startswith("Blur.Edges")
    assert facts["project's tests"].endswith("failed 1.50 s; it differs")
    assert facts["elsewhere"].endswith("with CUDA 12.9 nvcc on sm_80")
    assert page.find("#floor").text == "Everything passes with CUDA 12.9 for sm_80"


def test_a_change_leads_to_its_charts(show):
    rows = [kernel(name, arch) for name in (MARKUP, "j()") for arch in ("80", "90")]
    page = show(against(rows, [replace(rows[0], registers=60, code_bytes=4000), *rows[1:]]))
    assert page.texts(".change li span")[1].startswith("registers 30 \N{RIGHTWARDS ARROW} 60")
    assert page.texts("#registers .bar") == ["45", "30"]
    assert page.texts(".share > small") == ["71.4%", "28.6%"]
    page.find(".change .name").click()
    assert page.texts("#registers .bar") == ["60", "30"]
    assert page.texts("#code .bar") == ["4.00 kB", "1.00 kB"]
    tall, short = (page.find(f"#code .group:nth-child({n}) .bar").size["height"] for n in (1, 2))
    assert tall == pytest.approx(4 * short, abs=3)
    assert page.texts("img") == []


def test_a_comparison_of_five_thousand_kernels_shows_their_templates(show):
    def side(registers):
        names = ((f"void t{n % 50}<{n}>()", 100 + n % 50) for n in range(5000))
        rows = (kernel(name, registers=registers, code_bytes=size) for name, size in names)
        return inventory_of_report(report(with_kernels(*rows)), MARKUP)

    listing = Listing(MARKUP, Arch(90), MARKUP, ("+" + MARKUP,))
    page = show(DiffResult(compare(side(30), side(32)), (listing,)), write_diff)
    assert page.find("#changes [role=status]").text == "5000 of 5000 kernels"
    assert page.texts("#registers .bar") == ["30", "32"]
    assert page.texts(".added")[0].startswith("+</script>")
    assert page.texts(".share code")[0] == "t49 100 kernels"
    page.find(".share").click()
    assert page.texts(".share code")[0] == "void t49<49>()"
    assert page.texts("#code .bar") == ["14.9 kB"] * 2
