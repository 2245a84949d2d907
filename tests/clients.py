"""What the tests of the server do with a client."""

from pathlib import Path

import pytest

from nearwise.cli import main


def run(*words):
    """A command that must succeed."""
    with pytest.raises(SystemExit, match="0"):
        main(list(words))


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def refused(response):
    return f"{response.status_code} {response.json()['detail']}"


def nearest(client, **query):
    return ok(client.post("/search", json=query))["neighbours"]


def answer(client, ids, reply):
    return client.post("/answers", json={"ids": ids, "answer": reply})


def teach(client, count, reply_to, kind="pairs"):
    """Answer questions, and save the model as model.nw. Each waits for its fit, so runs agree."""
    for _ in range(count):
        rows = ok(client.get("/question", params={"kind": kind}))["question"]
        ok(answer(client, [row["id"] for row in rows], reply_to(*rows)))
        Path("model.nw").write_bytes(client.get("/model").content)
    return ok(client.get("/status"))


def by_label(first, second):
    return "same" if first["label"] == second["label"] else "different"
