"""The server: the wait for a question, answers under a kill, and many clients at once."""

import json
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import nearwise as nw
import serve_senses
from drawings import write_drawings
from tables import header, line

DATA = Path(nw.__file__).with_name("data")
LETTER = DATA / "letter.csv", "--target", "letter"
N_KEYS, N_KILLS, N_CLIENTS, SECONDS = 60, 5, 16, 60

# From the key to the frame that shows the next question, with any images in it.
PRESS = """async (key) => {
  const question = document.getElementById("question");
  const wasFitting = document.getElementById("fitting").textContent !== "Up to date";
  const began = performance.now();
  const changed = new Promise((done) => new MutationObserver(done).observe(question, {childList: true}));
  document.dispatchEvent(new KeyboardEvent("keydown", {key}));
  await changed;
  await Promise.all([...question.querySelectorAll("img")].map((image) => image.decode()));
  await new Promise(requestAnimationFrame);
  return [performance.now() - began, wasFitting];
}"""  # noqa: E501


@contextmanager
def server(folder, *words):
    """Yield the process and its port."""
    command = [sys.executable, "-m", "nearwise", "serve", *words, "--port", "0"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, **streams) as process:
        try:
            yield process, int(process.stdout.readline().rpartition(b":")[2])
        finally:
            process.kill()


def call(connection, path, body=None):
    content = None if body is None else json.dumps(body)
    connection.request(
        "POST" if body else "GET", path, content, {"Content-Type": "application/json"}
    )
    content = (response := connection.getresponse()).read()
    if response.status != 200:
        raise HTTPException(f"{response.status} {content}")
    return json.loads(content)


def waits(folder, subjects):
    from playwright.sync_api import sync_playwright

    header("From a key to the next question, in ms", "rows", "during a refit", "median", "longest")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for number, (name, words) in enumerate(subjects.items()):
            with server(folder, *words, "--answers", f"waits{number}.csv") as (_, port):
                page.goto(f"http://127.0.0.1:{port}/#teach")
                page.wait_for_selector("#replies button")
                results = []
                for key in np.random.default_rng(0).choice(["y", "n"], N_KEYS).tolist():
                    results.append(page.evaluate(PRESS, key))
                    time.sleep(0.1)
            times, n_fitting = [wait for wait, _ in results], sum(own for _, own in results)
            line(name, f"{n_fitting} of {N_KEYS}", f"{np.median(times):.0f}", f"{max(times):.0f}")


def kills(folder):
    acknowledged, n_lost, rng = [], 0, np.random.default_rng(0)
    for _ in range(N_KILLS):
        with server(folder, *LETTER, "--answers", "killed.csv") as (process, port):
            threading.Timer(rng.uniform(0.5, 2), process.kill).start()
            with (
                closing(HTTPConnection("127.0.0.1", port)) as own,
                suppress(OSError, HTTPException),
            ):
                turn = call(own, "/question")
                while True:
                    ids, reply = simulated_answer(turn, rng)
                    turn = call(own, "/answers", {"ids": ids, "answer": reply})
                    acknowledged.append((*ids, reply))
        saved = pd.read_csv(folder / "killed.csv", dtype=str)[["a", "b", "answer"]]
        n_lost = len(set(acknowledged) - set(saved.itertuples(index=False, name=None)))
    print(f"\n{N_KILLS} kills lost {n_lost} of {len(acknowledged)} acknowledged answers.")


def simulated_answer(turn, rng):
    first, second = turn["question"]
    same = first["label"] == second["label"] if first["label"] else rng.random() < 0.5
    return [first["id"], second["id"]], "same" if same else "different"


def client(port, number, route, deadline):
    """The first client also answers questions, so that the model keeps changing."""
    rng, times, errors = np.random.default_rng(number), [], []
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        n_rows = call(connection, "/health")["n_rows"]
        while (began := time.perf_counter()) < deadline:
            query = {"id": int(rng.integers(n_rows)), "k": 10, "explain": rng.random() < 0.2}
            try:
                if number == 0 and rng.random() < 0.3:
                    ids, reply = simulated_answer(call(connection, "/question"), rng)
                    call(connection, "/answers", {"ids": ids, "answer": reply})
                else:
                    call(connection, rng.choice(["/search", route]), query)
            except (OSError, HTTPException) as error:
                errors.append(error)
                connection.close()
            times.append(time.perf_counter() - began)
    return times, errors


def load(folder, subjects):
    title = f"{N_CLIENTS} clients for {SECONDS} s"
    header(title, "rows", "requests", "errors", "median ms", "99th percentile ms", "answers")
    for number, (name, (words, route)) in enumerate(subjects.items()):
        with (
            server(folder, *words, "--answers", f"load{number}.csv") as (_, port),
            ThreadPoolExecutor(N_CLIENTS) as pool,
        ):
            deadline = time.perf_counter() + SECONDS
            tasks = [pool.submit(client, port, own, route, deadline) for own in range(N_CLIENTS)]
            times, errors = map(np.concatenate, zip(*(t.result() for t in tasks), strict=True))
            with closing(HTTPConnection("127.0.0.1", port)) as connection:
                status = call(connection, "/status")
        delays = (f"{1000 * delay:.0f}" for delay in np.percentile(times, [50, 99]))
        line(name, len(times), len(errors) + bool(status["problem"]), *delays, status["n_answers"])


def subjects(folder, data):
    """Those for `waits`, and those for `load`."""
    pd.read_csv(DATA / "tools.csv")[["question"]].to_csv(folder / "texts.csv", index=False)
    taught = {
        "letter, 20,000 rows": LETTER,
        "895 texts": ["texts.csv"],
        "300 images": ["drawings", "--encoder", serve_senses.NETWORK],
    }
    loaded = {"letter, 20,000 rows": (LETTER, "/predict")}
    if data:
        tables = [data.resolve() / f"matching/walmart_amazon/table{side}.csv.gz" for side in "AB"]
        taught[name := "walmart_amazon, 2,554 and 22,074 records"] = [*tables, "--id", "id"]
        loaded[name] = taught[name], "/match"
    return taught, loaded


def run(options):
    with TemporaryDirectory() as name:
        folder = Path(name)
        serve_senses.run(folder / "drawings", write_drawings(folder / "drawings", 300))
        taught, loaded = subjects(folder, options.data)
        waits(folder, taught)
        kills(folder)
        load(folder, loaded)
