"""The dashboard in a headless Chromium. With WARPTUNE_SCREENSHOTS=DIR, every page's picture is left there."""

import csv
import os
import re
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pytest
from browser import CHROMIUM, Browser
from client_harness import ask, stop_embedded_servers, wait_until
from planting import plant_custom, plant_many

import warptune
from warptune._client import Wanted

pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="it needs Chromium or Chrome"),
    pytest.mark.usefixtures("recorded"),
]

SQUARE = "gemm m=1024 n=1024 k=1024 dtype=bf16 b=col"
DECODE = "gemm m=16 n=4096 k=4096 dtype=bf16 b=col"
CUSTOM = "custom kernel=saxpy n=1000000"
MARKUP = "=1+1<img/src=x/onerror=alert(1)>"
REPLAYED = "replay:h200-sxm"
FLAGS = ("--replay", "frozen", "--http", "127.0.0.1:0")


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    chromium.emulate(1280, "light")
    yield chromium
    errors = chromium.errors.copy()
    chromium.call("Page.navigate", url="about:blank")
    chromium.wait("location.href === 'about:blank'")
    chromium.errors.clear()
    assert errors == []


def problem_path(problem, device=REPLAYED):
    return "/problem?" + urlencode({"problem": problem, "device": device})


def downloaded(browser, name):
    browser.click("a[download]")
    path = browser.downloads / name
    wait_until(path.exists)
    rows = list(csv.DictReader(path.read_text().splitlines(keepends=True)))
    path.unlink()
    return rows


def test_what_a_model_asked_for_in_vain_is_offered_for_tuning(browser, serve):
    server = serve(*FLAGS)
    assert warptune.Client(server.address)._ask(DECODE, True, None, Wanted.KNOWN_BEST) is None
    wait_until(lambda: browser.open(server.dashboard + "/") or browser.texts("td a.problem") == [DECODE])
    browser.follow("td a.problem")
    assert browser.value("document.querySelector('textarea').value") == DECODE


def test_a_job_is_submitted_watched_and_browsed(browser, serve):
    site = serve(*FLAGS).dashboard
    browser.open(site + "/results")
    browser.wait_for_text("There are no results yet")
    browser.follow(".empty a")

    browser.type("textarea", f"{SQUARE}\ngemm m=16 n=4096 k=4096 dtype=bf17")
    browser.click("form button")
    browser.wait_for_text("Line 2", "#verdict")
    assert browser.texts("#verdict mark") == ["bf17"]

    browser.type("textarea", f'{SQUARE} name="{MARKUP}"\n{DECODE}')
    browser.wait_for_text("2 problems to tune", "#verdict")
    browser.follow("form button")
    browser.wait_for_text("done", "h1")
    assert browser.texts("td a.problem") == [SQUARE, DECODE]

    browser.follow("nav a[href='/results']")
    browser.follow("th a[href*='sort=problem']")
    assert browser.texts("td a.problem") == [DECODE, SQUARE]
    browser.type("[name=size]", "m=512..")
    browser.leave_by(lambda: browser.press("Enter"))
    assert browser.value("location.search") == "?size=m%3D512..&sort=problem"
    assert browser.texts("td a.problem") == [SQUARE]
    assert browser.texts("td .labels > *") == [MARKUP, "replayed"]
    (row,) = downloaded(browser, "results.csv")
    (stored,) = ask("results", SQUARE)
    assert (row["problem"], row["name"], float(row["time_us"])) == (SQUARE, "'" + MARKUP, stored["time_us"])

    browser.follow("td a.problem")
    assert browser.texts("h1") == [SQUARE]
    assert browser.texts(".badge").count("winner") == 1
    assert browser.value("Object.keys(Chart.instances).length") == 2
    assert browser.texts(".heat .shade0")
    assert len(downloaded(browser, "trials.csv")) == stored["tried"]
    browser.click("button[value=ptx]")
    browser.wait_for_text("wgmma.mma_async", "#code")
    browser.click("button[value=cpp]")
    browser.open(browser.value("location.href"))
    browser.wait_for_text("wgmma.mma_async", "#code")
    browser.wait_for_text(".shape = {1024, 1024}, .strides = {1, 1024}", "#launch")


def test_a_job_is_cancelled(browser, serve):
    browser.open(serve(*FLAGS).dashboard + "/jobs")
    browser.type("textarea", "gemm m=1..3000 n=264 k=512 dtype=bf16 b=col")
    browser.follow("form button")
    browser.follow(".brand")
    browser.wait_for_text("of 3000")
    browser.click("[aria-label='Cancel job 1']")
    browser.wait_for_text("Nothing is running")
    assert ask("jobs", 1)[0]["state"] == "cancelled"


def test_errors_say_what_to_do(browser, serve):
    server = serve(*FLAGS)
    for path, words in {
        "/results?size=m": "such as m=16",
        "/job?id=9": "job 9",
        "/problem?problem=gem": "gemm",
    }.items():
        browser.open(server.dashboard + path)
        assert words in browser.texts("[role=alert]")[0]
    browser.open(server.dashboard + "/jobs")
    server.stop()
    browser.wait_for_text("The server does not answer")
    assert {error["entry"]["source"] for error in browser.errors} == {"network"}
    browser.errors.clear()


def test_a_problems_page_has_its_resources_and_the_parameters_that_matter(browser, serve):
    server = serve(*FLAGS)
    (result,) = ask("tune", DECODE, "--server", server.address)
    winner = result["own"]["candidate"]
    (shown,) = ask("show", DECODE, "--server", server.address)[0]["kernels"]
    browser.open(server.dashboard + problem_path(DECODE))
    browser.wait_for_text(f"{shown['resources']['registers']} a thread", "#resources")
    browser.wait_for_text(f"{shown['occupancy']:.0%}: {shown['blocks_per_sm']} block", "#resources")

    best = {}
    for trial in ask("results", DECODE, "--trials", "--server", server.address):
        if trial["timing"] and trial["candidate"]["family"] == winner["family"]:
            for key, value in (word.split("=") for word in trial["candidate"]["config"].split(",")):
                times = best.setdefault(key, {})
                times[value] = min(times.get(value, 1e9), trial["timing"]["median_us"])
    losses = {key: sorted(times.values())[:2][-1] / min(times.values()) - 1 for key, times in best.items()}
    key, value, next_best, _ = browser.texts("[aria-label=Parameters] tbody tr:first-child td")
    assert losses[key] == max(losses.values())
    assert value == min(best[key], key=best[key].get)
    assert next_best.startswith(f"+{losses[key]:.1%}")


def test_the_page_that_compares_gives_the_verdicts_of_the_command(browser, serve):
    server = serve(*FLAGS)
    at = "--server", server.address
    ask("tune", f'{DECODE} name="{MARKUP}"', *at)
    ask("bench", DECODE, "--config", slowest_config(DECODE, at), *at)
    (match,) = ask("compare", 1, 2, *at)
    assert match["verdict"] == "slower"

    browser.open(server.dashboard + "/compare")
    browser.type("[name=a]", "1")
    browser.type("[name=b]", "2")
    browser.follow("form button")
    problem, _, _, change, verdict = browser.texts("tbody td")
    assert (problem, change, verdict) == (f"{DECODE}\n{MARKUP}: other config", f"{match['change']:+.1%}", "slower")
    (row,) = downloaded(browser, "compare.csv")
    assert (row["name"], float(row["b_time_us"])) == ("'" + MARKUP, match["b"]["time_us"])
    browser.follow("tbody a")
    assert browser.texts("h1") == [DECODE]

    browser.open(server.dashboard + "/compare?a=1&b=2&noise=9000%25")
    assert browser.texts("td .badge") == ["too close to tell"]
    for query, message in ("a=1&b=9", "job 9"), ("a=1&b=x.db", "unknown device"), ("a=1&b=2&noise=2", "percent"):
        browser.open(f"{server.dashboard}/compare?{query}")
        browser.wait_for_text(message, ".failure")
    browser.errors.clear()


def slowest_config(problem, at):
    trials = [trial for trial in ask("results", problem, "--trials", *at) if trial["timing"]]
    own = [trial for trial in trials if trial["candidate"]["family"] == "hopper_gemm"]
    return "family=hopper_gemm," + max(own, key=lambda trial: trial["timing"]["median_us"])["candidate"]["config"]


def test_every_page_fits_a_phone_in_both_themes(browser, serve, database, monkeypatch):
    monkeypatch.delenv("WARPTUNE_NO_SHIPPED")
    for _ in range(3):
        ask("tune", DECODE, "--replay", "frozen")
    stop_embedded_servers(database)
    plant_custom(database, CUSTOM, "saxpy", f"saxpy.cu(3): {MARKUP}\n1 error")
    site = serve("--http", "127.0.0.1:0").dashboard
    pages = {
        "overview": ("/", ["Overview of replay:", "Of the limit", "none came with warptune"]),
        "shipped_overview": ("/?device=h200-sxm", ["Overview of h200-sxm", "Of the limit"]),
        "results": ("/results", ["shipped", "replayed", "Page 1 of"]),
        "charts": ("/charts?device=h200-sxm", ["Roofline", "gemm m=*"]),
        "own_charts": ("/charts", ["Roofline", "replayed"]),
        "compare": ("/compare?a=h100&b=h200", ["A is h100-sxm, and B is h200-sxm", "faster", "Page 1 of"]),
        "jobs": ("/jobs", ["tune 3"]),
        "job": ("/job?id=1", [DECODE]),
        "problem": (problem_path(DECODE) + "&form=source", ["replayed", "History", "Occupancy"]),
        "shipped": (problem_path(SQUARE, "h200"), ["shipped", "Candidates", "winner"]),
        "untuned": (problem_path("gemm m=3 n=8 k=8 dtype=f32", "h100"), ["Not tuned", "unchecked"]),
        "custom": (
            problem_path(CUSTOM),
            [
                "unchecked",
                "700 launches",
                "cut short",
                "least energy",
                "20.00 mJ",
                "Rival: the library",
                MARKUP,
                "--allow-custom",
            ],
        ),
    }
    folder = os.environ.get("WARPTUNE_SCREENSHOTS")
    looks = [(1280, "light"), (360, "dark"), *([(1280, "dark"), (360, "light")] if folder else [])]
    backgrounds = set()
    for name, (path, texts) in pages.items():
        browser.open(site + path)
        for text in texts:
            browser.wait_for_text(text)
        words = " ".join(browser.texts("main :is(h1, p, dd, td, .badge)"))
        assert not re.search(r"undefined|NaN|null|false|\[object", words), name
        for width, scheme in looks:
            browser.emulate(width, scheme)
            browser.wait(f"document.documentElement.dataset.theme === '{scheme}' && innerWidth === {width}")
            assert browser.value("document.documentElement.scrollWidth <= innerWidth"), name
            backgrounds.add(browser.value("getComputedStyle(document.body).backgroundColor"))
            if folder:
                browser.screenshot(Path(folder, f"{name}-{width}-{scheme}.png"))
    assert len(backgrounds) == 2


def test_the_keyboard_reaches_the_pages_and_the_theme(browser, serve):
    browser.open(serve(*FLAGS).dashboard)
    reached = []
    for _ in range(8):
        browser.press("Tab")
        reached.append(browser.value("document.activeElement.innerText"))
    assert reached[2:7] == ["Overview", "Results", "Charts", "Compare", "Jobs"]
    browser.press("Enter")
    browser.open(browser.value("location.href"))
    assert browser.value("document.documentElement.dataset.theme") == "dark"
    browser.value("localStorage.clear()")


def test_a_million_trials_make_no_page_three_times_slower(browser, serve, database, tmp_path):
    ask("tune", DECODE, "--replay", "frozen", "--trials", 2)
    stop_embedded_servers(database)
    sites = []
    for results in (100, 10_000):
        plant_many(copy := shutil.copy(database, tmp_path / f"{results}.db"), results)
        sites.append(serve(*FLAGS, "--db", copy).dashboard)

    def milliseconds(url):
        browser.open(url)
        assert not browser.texts("[role=alert]")
        return browser.value("performance.getEntriesByName('shown')[0].startTime")

    print("first page:", *(f"{milliseconds(site):.0f} ms" for site in sites))
    one = problem_path("gemm m=7 n=512 k=64 dtype=bf16 b=col")
    for path in ("/", "/results?sort=problem&page=2", "/results?q=bf16&size=m=4..&sort=-tflops", one, "/charts"):
        # The least of several, in turn, since other work on the machine only ever adds time.
        few, many = map(min, zip(*([milliseconds(site + path) for site in sites] for _ in range(3)), strict=True))
        print(f"{path}: {few:.0f} ms with 10,000 trials, {many:.0f} ms with 1,000,000")
        assert many <= 3 * few
