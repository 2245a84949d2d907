"""The real command, in a real browser."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import psutil
import pytest

import nearwise as nw
import records

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


@contextmanager
def started(folder, *arguments):
    line = [sys.executable, "-m", "nearwise", "serve", *arguments, "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(line, cwd=folder, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def server(trees, tmp_path):
    trees.assign(**{MARKUP: MARKUP}).to_csv(tmp_path / "trees.csv", index=False)
    with started(tmp_path, "trees.csv", "--target", "kind") as process:
        yield process


@pytest.fixture
def browser():
    expect.set_options(timeout=60_000)
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def test_a_review_of_entities(browser, tmp_path):
    records.repeated_people(80)[0].assign(note=MARKUP).to_csv(tmp_path / "p.csv", index=False)
    with started(tmp_path, "p.csv", "--match") as server:
        page = browser.new_page(viewport={"width": 375, "height": 700})
        page.goto(server.stdout.readline().strip() + "#review")
        expect(page.locator("#reviewed")).to_have_text("0 cases")
        page.locator("#case input").last.click()
        ticked = page.locator("#case :checked").evaluate_all("all => all.map(box => +box.value)")
        page.keyboard.press("Enter")
        expect(page.locator("#reviewed")).to_have_text("1 case")
        expect(page.locator("#accuracy")).to_contain_text("Recall")
        assert_fits(page)
    assert json.loads((tmp_path / "p.review.jsonl").read_text())["same"] == sorted(ticked)


def test_look_and_teach_on_a_laptop_and_a_phone(server, browser, trees, tmp_path):
    address, path, faults = server.stdout.readline().strip(), tmp_path / "trees.answers.csv", []
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: address in sent.url or faults.append(sent.url))
    page.goto(address)
    look(page, trees)
    page.get_by_role("link", name="Teach").click()
    answer_by_keys(page, path)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download model").click()
    assert nw.load(download.value.path()).transform(trees).shape == (150, 6)
    expect(page.locator("#verdict .bar")).to_have_count(2)
    assert_fits(page)

    page.set_viewport_size({"width": 375, "height": 700})
    page.get_by_role("button", name="Skip").click()
    expect(page.locator("#count")).to_have_text("17 answers")
    assert_fits(page)
    page.get_by_role("link", name="Look").click()
    expect(page.locator("#learned .fresh").first).to_be_visible()
    assert_fits(page)
    plain, learned = (page.locator(name).bounding_box() for name in ("#plain", "#learned"))
    assert (plain["y"], plain["x"] + plain["width"] <= learned["x"]) == (learned["y"], True)
    assert (faults, page.locator("#error").is_hidden()) == ([], True)

    helpers = psutil.Process(server.pid).children()
    server.kill()
    assert len(pd.read_csv(path)) == 17
    page.get_by_role("button", name="Random").click()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    assert helpers
    assert "Traceback" not in server.stderr.read()  # It ends only once the helpers have ended.


def look(page, trees):
    query = page.locator("#query-row b")
    expect(page.locator("#learned li")).to_have_count(6)
    expect(page.locator("#query-row")).to_contain_text(MARKUP)
    page.get_by_label("Query").fill("42")
    page.locator("#suggestions button").first.click()
    expect(query).to_have_text("#42")
    name = page.locator("#plain li b").first.inner_text()
    page.locator("#plain li").first.click()
    expect(query).to_have_text(name)
    page.locator("#map .point").last.click(force=True)
    expect(query).to_have_text(f"#{page.locator('#map .point').last.get_attribute('data-id')}")
    page.get_by_role("button", name="New row").click()
    for column, value in trees.iloc[9, :6].items():
        page.get_by_label(column).fill(str(value))
    page.get_by_role("button", name="Find its neighbours").click()
    expect(query).to_have_text("Your row")
    expect(page.locator("#plain li b").first).to_have_text("#9")
    expect(page.locator("#plain .why").first).to_contain_text(re.compile(r"c\d \d+%"))
    assert_fits(page)


def answer_by_keys(page, path):
    heads, count, expected = page.locator("#question thead th"), page.locator("#count"), []
    page.get_by_role("button", name="Which is nearer").click()
    expect(heads).to_have_count(4)
    question = page.locator("#question").text_content()
    page.keyboard.press("2")
    expect(count).to_have_text("1 answer")
    page.keyboard.press("u")
    expect(page.locator("#question")).to_have_text(question)
    page.get_by_role("button", name="Same or different").click()
    expect(heads).to_have_count(3)
    for number in range(16):
        expect(count).to_have_text(re.compile(f"^{number} answer"))
        a, b = (int(text[1:]) for text in heads.all_inner_texts()[1:])
        # Each kind of answer is given often enough for a verdict, whatever is asked.
        question = page.locator("#question").text_content()
        page.keyboard.press("yn"[number % 2])
        # The count is also polled, so it may change before the question does.
        expect(page.locator("#question")).not_to_have_text(question)
        expected.append([a, b, ("same", "different")[number % 2]])
    expect(count).to_have_text("16 answers")
    assert pd.read_csv(path).to_numpy()[:, :3].tolist() == expected
    expect(page.locator("#question td").last).to_have_text(MARKUP)


def assert_fits(page):
    """Nothing sticks out at the side, and no cell has become an element."""
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("main img").count() == 0
