import os
import re
import socket
import sys
from contextlib import closing
from pathlib import Path

import pytest

from clients import ok, refused
from nearwise.cli import main
from nearwise.serve.worker import Worker

TOKEN = "a-token-for-this-test"


@pytest.fixture
def client(serve, trees):
    return serve("trees.csv", id_column="tag")


def test_only_this_machines_names_and_pages_get_through(client):
    def status(**headers):
        answer = {"ids": ["t0", "t1"], "answer": "skip"}
        return client.post("/answers", json=answer, headers=headers).status_code

    hosts = "other.test", "localhost.other.test", "other.test@localhost", "[", ""
    origins = "http://other.test", "http://localhost:9000", "null"
    assert {status(host=h) for h in hosts} | {status(origin=o) for o in origins} == {403}
    assert not Path("trees.answers.csv").exists()
    assert {
        status(host=h, origin=f"http://{h}") for h in ("127.0.0.1:9", "[::1]", "LOCALHOST")
    } == {200}


def test_a_token_is_needed_for_every_route(serve, trees):
    client = serve("trees.csv", id_column="tag", token=TOKEN)
    paths = "/", "/health", "/openapi.json", "/static/main.js", f"/?token={TOKEN}x", "/?token=é"
    assert {client.get(path).status_code for path in paths} == {401}
    assert client.get("/health", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert client.get("/health", headers={"Authorization": f"bearer {TOKEN}"}).status_code == 200
    signed = {"Authorization": f"Bearer {TOKEN}", "Host": "office.test"}
    assert ok(client.get("/health", headers=signed)) == {"status": "ok", "n_rows": 150}
    assert client.get("/health", headers=signed | {"Origin": "http://b.test"}).status_code == 403
    assert TOKEN not in str(client.get(f"/?token={TOKEN}").url)
    ok(client.get("/health"))


def test_a_large_or_broken_body_is_refused(client):
    def post(content):
        headers = {"Content-Type": "application/json"}
        return refused(client.post("/search", content=content, headers=headers))

    large = b'{"id": "t0"}' + b" " * 1_000_000
    assert post(large) == post(iter([large])) == "413 A request may hold at most 1,000,000 bytes."
    broken = b"{", b"\xff", b"[" * 99_999, rb'{"id": "\ud800"}', b'{"cells": {"c0": NaN}}', b"[]"
    assert {post(content)[:3] for content in broken} <= {"400", "422"}


@pytest.mark.parametrize("headers", [{}, {"Content-Type": "application/x-www-form-urlencoded"}])
def test_a_body_that_is_not_declared_as_json_is_told_so(client, headers):
    response = client.post("/search", content=b'{"id": "t0"}', headers=headers)
    if headers or response.is_error:  # Old releases of FastAPI take JSON that has no type.
        assert "415 Send JSON, with the header 'Content-Type" in refused(response)


def test_the_pages_list_the_routes_and_need_no_other_site(client):
    page, routes = client.get("/docs"), ok(client.get("/openapi.json"))["paths"]
    assert {"/search", "/predict", "/match", "/health"} <= set(routes)
    assert [path for path in routes if f" {path}</code>" not in page.text] == []
    for response in page, client.get("/"):
        assert "default-src 'self'" in response.headers["content-security-policy"]
        links = re.findall('(?:src|href)="([^"#]+)"', response.text)
        assert [link for link in links if "//" in link or client.get(link).is_error] == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--host office.test", "needs a token"),
        ("--token short", "at least 16"),
        ("--port TAKEN", "Choose another --port"),
        ("--port 0 --answers trees.csv", "also an input"),
        ("--port 0 --answers a.xlsx", "ends in .csv"),
        ("--port 0 --answers other.csv --id tag", "would not fit"),
        ("--port 0 --match --target kind", "takes no --target"),
        ("--port 0 --id kind", "twice"),
    ],
)
def test_a_bad_start_gets_a_sentence(trees, tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    Path("other.csv").write_text("first,second\nt0,t1\n")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="1"):
        main(["serve", "trees.csv", *flags.replace("TAKEN", str(taken.getsockname()[1])).split()])
    assert message in capsys.readouterr().err


def test_the_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(SystemExit):
        main(["serve", "any.csv"])
    assert "extra 'serve'" in capsys.readouterr().err


def test_the_worker_passes_on_errors_and_says_when_it_died():
    with closing(Worker()) as worker:
        with pytest.raises(ValueError, match="invalid literal"):
            worker(int, "x")
        with pytest.raises(OSError, match="was stopped"):
            worker(os._exit, 1)
