"""The real command, in a real browser: each kind of data, on a laptop and on a phone."""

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
SCREENS = {"width": 1280, "height": 800}, {"width": 375, "height": 700}


@contextmanager
def started(folder, *arguments):
    line = [sys.executable, "-m", "nearwise", "serve", *arguments, "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(line, cwd=folder, text=True, **pipes) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def pages(browser, address):
    """One for each screen. None may have an error in its script, or ask another site."""
    for screen in SCREENS:
        page, faults = browser.new_page(viewport=screen), []
        page.on("pageerror", faults.append)
        page.on("request", lambda sent, all=faults: address in sent.url or all.append(sent.url))
        page.goto(address)
        expect(page.locator("#learned li").first).to_be_attached()
        yield page
        assert (faults, page.locator("#error").is_hidden()) == ([], True)
        page.close()


def assert_fits(page):
    """Nothing sticks out at the side, and no cell has become an element."""
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("main img[src=x]").count() == 0


def button(page, name):
    return page.get_by_role("button", name=name)


def search(page, text):
    page.get_by_label("Query").fill(text)
    page.keyboard.press("Enter")


def download(page, name):
    with page.expect_download() as event:
        button(page, name).click()
    return event.value.path()


def reply(page, key):
    """The count is also polled, so it may change before the question does."""
    old = page.locator("#question > *").first.element_handle()
    page.keyboard.press(key)
    old.wait_for_element_state("hidden")


def test_a_table(browser, trees, tmp_path):
    trees = trees.assign(height=(20 + trees["c0"]).round(2), **{MARKUP: MARKUP})
    trees.to_csv(tmp_path / "trees.csv", index=False)
    with started(tmp_path, "trees.csv", "--target", "height") as (server, address):
        for page in pages(browser, address):
            find_rows(page, trees)
            fill_in_a_row(page, trees)
            page.get_by_role("link", name="Teach").click()
            teach_by_keys(page, tmp_path / "trees.answers.csv")
            assert len(nw.load(download(page, "Download model")).transform(trees)) == 150
            page.get_by_role("link", name="Look").click()
            expect(page.locator("#query-row b")).to_have_text("Your row")
            search(page, "#42")
            expect(page.locator("#learned .fresh").first).to_be_visible()
        run_the_examples(browser, address)
        assert_ends_cleanly(browser, server, address)
    assert len(pd.read_csv(tmp_path / "trees.answers.csv")) == 2 * 15


def find_rows(page, trees):
    query = page.locator("#query-row b")
    expect(page.locator("#query-row")).to_contain_text(MARKUP)
    search(page, "#42")
    expect(query).to_have_text("#42")
    expect(page.locator("#plain .score").first).to_be_in_viewport()
    expect(page.locator("#plain .score").first).to_have_text(re.compile(r"^distance \d"))
    name = page.locator("#plain li b").first.inner_text()
    page.locator("#plain li .why").first.click()
    expect(query).to_have_text(name)
    page.reload()
    expect(query).to_have_text(name)
    page.go_back()
    expect(query).to_have_text("#42")
    for ring in range(6):
        name = page.locator("#map .near").nth(ring).get_attribute("data-id")
        page.locator("#map .near").nth(ring).click(force=True)
        expect(query).to_have_text(f"#{name}")
        expect(query).to_be_in_viewport()
    page.get_by_label("Query").fill(str(trees["c3"][7]))
    page.locator("#suggestions button").first.click()
    expect(query).to_have_text("#7")
    assert_fits(page)


def fill_in_a_row(page, trees):
    button(page, "New row").click()
    button(page, "Find its neighbours").click()
    expect(page.locator("#plain .head").first).to_have_text(re.compile("^#7.*distance 0$"))
    button(page, "Clear").click()
    page.get_by_label("c1").fill("tall")
    button(page, "Find its neighbours").click()
    expect(page.get_by_role("alert")).to_contain_text("'tall' cannot be read as a number")
    page.get_by_label("c1").fill(str(trees["c1"][9]))
    page.get_by_label("kind").select_option(trees["kind"][9])
    button(page, "Find its neighbours").click()
    expect(page.locator("#plain li b").first).to_have_text("#9")
    expect(page.locator("#plain .why").first).to_contain_text(f"kind {trees['kind'][9]}")
    expect(page.locator("#prediction .interval")).to_have_text(re.compile(r"90% .* to \d"))
    expect(page.locator("#prediction .predicted")).to_be_in_viewport()
    expect(page.locator("#prediction .evidence a")).to_have_count(5)
    assert_fits(page)


def teach_by_keys(page, path):
    heads, expected = page.locator("#question thead th"), []
    expect(heads).to_have_count(3)
    if not path.exists():
        button(page, "Which is nearer").click()
        expect(heads).to_have_count(4)
        question = page.locator("#question").text_content()
        reply(page, "2"), reply(page, "u")
        expect(page.locator("#question")).to_have_text(question)
        expect(page.locator("#verdict")).to_contain_text("at least 12 more answers")
        button(page, "Same or different").click()
        expect(heads).to_have_count(3)
    button(page, "Skip").focus()
    reply(page, "Enter")
    expect(button(page, "Skip")).to_be_focused()
    for number in range(14):  # Each kind is given often enough for a verdict, whatever is asked.
        a, b = (int(text[1:]) for text in heads.all_inner_texts()[1:])
        reply(page, "yn"[number % 2])
        expected.append([a, b, ("same", "different")[number % 2]])
    assert pd.read_csv(path).to_numpy()[-14:, :3].tolist() == expected
    expect(page.locator("#count")).to_have_text(
        re.compile("^(14 answers, 1|28 answers, 2) skipped")
    )
    expect(page.locator("#question .ignored")).to_have_text(f"{MARKUP} (ignored){MARKUP * 2}")
    expect(page.locator("#verdict")).to_contain_text("Guessing gives 50%")
    assert_fits(page)


def run_the_examples(browser, address, refused=("match", "marks", "images")):
    """Only those of the jobs that this server was not started for may be refused."""
    page = browser.new_page(viewport=SCREENS[1])
    page.goto(f"{address}/docs")
    forms = page.locator("form.example").all()
    assert len(forms) == page.locator("h2 code").count()
    for form in forms:
        form.get_by_role("button").click()
        is_refused = form.get_by_label("Path").input_value().startswith(refused)
        expect(form.locator("pre")).to_have_text(re.compile("^40[49]" if is_refused else "^200"))
    assert_fits(page)


def assert_ends_cleanly(browser, server, address):
    page, helpers = browser.new_page(), psutil.Process(server.pid).children()
    page.goto(address)
    expect(page.locator("#learned li")).to_have_count(6)
    server.kill()
    button(page, "Random").click()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    assert helpers
    assert "Traceback" not in server.stderr.read()  # It ends only once the helpers have ended.


def test_texts(browser, tmp_path):
    texts = {
        "track": f"Follow the link in the dispatch email\n{MARKUP}",
        "terms": "Each parcel is insured.\n" * 1000 + "The very end.",
        "ar": "أين طردي؟ تتبع الشحنة.",
        "close": "Close your account",
    }
    pd.DataFrame({"id": texts.keys(), "text": texts.values()}).to_csv(
        tmp_path / "d.csv", index=False
    )
    with started(tmp_path, "d.csv", "--search") as (_, address):
        for page in pages(browser, address):
            cards, names = page.locator("#learned li"), page.locator("#learned li .head b")
            page.route("**/search", lambda route: None)  # It stays unanswered.
            search(page, "where is my parcel")
            expect(page.get_by_role("status")).to_have_text("Searching…")
            expect(page.locator("#look-view")).to_have_attribute("aria-busy", "true")
            page.unroute("**/search")
            page.reload()
            expect(page.locator("#query-row")).to_contain_text("where is my parcel")
            expect(page.locator("#busy")).to_be_hidden()
            expect(names.first).to_have_text("terms")
            expect(cards.first.locator(".reason", has_text="parcel")).to_be_visible()
            expect(cards.first.locator(".score")).to_contain_text("similarity")
            button(cards.first, "Show all").click()
            expect(cards.first).to_contain_text("The very end.")
            assert cards.first.locator(".text").inner_text() == texts["terms"]
            expect(cards.filter(has_text="طردي").locator(".text")).to_have_css("direction", "rtl")
            button(cards.first, "Wrong").click()
            expect(names.last).to_have_text("terms")
            button(cards.filter(has_text="Close your"), "Right").click()
            expect(names.first).to_have_text("close")
            expect(button(cards.first, "Right")).to_be_focused()
            page.reload()
            expect(button(cards.first, "Right")).to_have_attribute("aria-pressed", "true")
            assert_fits(page)
            button(cards.first, "Right").click()
            expect(page.locator("#learned > p")).to_contain_text("1 mark ")
            page.locator("#wrong button").click()
            expect(names.first).to_have_text("terms")


def test_images(browser, patches, tmp_path):
    with started(tmp_path, "patches") as (_, address):
        for count, page in enumerate(pages(browser, address), 1):
            page.locator("#image-file").set_input_files(patches / "red/4.png")
            for _ in range(2):
                expect(page.locator("#query-row b")).to_have_text("4.png")
                expect(page.locator("#plain li b").first).to_have_text("red/4.png")
                expect(page.locator("#prediction .predicted")).to_have_text("red")
                expect(page.locator("#plain li img").first).to_have_js_property("naturalWidth", 12)
                assert_fits(page)
                page.reload()
            page.get_by_role("link", name="Teach").click()
            expect(page.locator("#question img")).to_have_count(2)
            page.locator("#replies .primary").last.click()
            expect(page.locator("#count")).to_contain_text(f"{count} answer")
            assert_fits(page)


def test_two_tables(browser, tmp_path):
    left, right, _ = records.products(60)
    left.assign(note=MARKUP).to_csv(tmp_path / "a.csv", index=False)
    right.rename(columns={"title": "name"}).to_csv(tmp_path / "b.csv", index=False)
    with started(tmp_path, "a.csv", "b.csv", "--ignore", "note") as (_, address):
        for page in pages(browser, address):
            expect(page.locator("#learned .score").first).to_contain_text("match")
            name = page.locator("#map .near").first.get_attribute("data-id")
            page.locator("#map .near").first.click(force=True)
            expect(page.locator("#learned li:focus .head b")).to_have_text(f"#{name}")
            assert_fits(page)
            check_a_doubt(page)
            review_a_case(page, tmp_path / "a-b.review.jsonl")
        run_the_examples(browser, address, refused=("predict", "marks", "images"))


def check_a_doubt(page):
    page.get_by_role("link", name="Teach").click()
    expect(page.locator("#verdict")).to_have_text(re.compile("at least (20|19) more answers"))
    page.get_by_role("link", name="Doubtful entities", exact=True).click()
    expect(page.locator("#question")).to_contain_text("weakest match")
    heads = page.locator("#question thead th").all_inner_texts()
    pair = [int(n) for n in re.fullmatch(r"a.csv #(\d+)b.csv #(\d+)", "".join(heads)).groups()]
    expect(page.locator("#question tbody th", has_text="name")).to_have_count(0)
    reply(page, "n")
    links = pd.read_csv(download(page, "Download matches"))[["left_row", "right_row"]]
    assert pair not in links.to_numpy().tolist()
    expect(page.locator("#matches .sentence")).to_have_text(f"{len(links)} matches")
    expect(page.locator("#matches")).to_contain_text("and removed")
    assert_fits(page)


def review_a_case(page, path):
    page.get_by_role("link", name="Review").click()
    expect(page.locator("#reviewed")).to_have_text("0 cases")
    page.locator("#case input").first.click()
    ticked = page.locator("#case :checked").evaluate_all("all => all.map(box => +box.value)")
    page.keyboard.press("Enter")
    expect(page.locator("#reviewed")).to_have_text("1 case")
    expect(page.locator("#accuracy")).to_contain_text("Recall")
    assert json.loads(path.read_text().splitlines()[-1])["same"] == sorted(ticked)
    assert_fits(page)
