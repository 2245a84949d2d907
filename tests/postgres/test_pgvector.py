"""The guides, against a real server. `make test-postgres` puts its programs on the PATH."""

import os
import runpy
import shutil
import subprocess
import tempfile
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearwise as nw
from searches import check_deployment
from test_manual import ROOT, snippets


@pytest.fixture
def server(monkeypatch):
    """It listens only on a socket in a folder of its own."""
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        run = partial(subprocess.run, check=True, user=user, cwd=folder)
        for name in [name for name in os.environ if name.startswith("PG")]:
            monkeypatch.delenv(name)
        for name, value in {"HOST": folder, "USER": "postgres", "DATA": f"{folder}/data"}.items():
            monkeypatch.setenv(f"PG{name}", value)
        run(["initdb", "--username=postgres", "--auth=trust", "--no-sync"])
        run(["pg_ctl", "start", "--log=log", f"--options=-k {folder} -c listen_addresses="])
        yield
        run(["pg_ctl", "stop", "--mode=fast"])


def test_sql_returns_our_neighbours(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (script := tmp_path / "guide.py").write_text(snippets(ROOT / "docs/postgres.md", "python"))
    guide = runpy.run_path(str(script))
    features, queries = guide["features"], guide["features"][::60].assign(living_area=1500)
    index = nw.Index(nw.load("houses.nw")).add(features, metadata=features[["built"]])

    def agreement(since):
        ours = index.lookup(queries, 10, where={"built": slice(since, None)})
        theirs = [
            guide["similar"](queries[row : row + 1], since, 10) for row in range(len(queries))
        ]
        ids, distances = np.reshape(theirs, (len(ours), 2)).T
        ids = ids.astype(int)
        # Like houses tie, so each id is checked by its own distance.
        own = index.metric.paired_distances(queries.iloc[ours["query"]], features.iloc[ids])
        assert_allclose(distances, own, rtol=1e-4, atol=1e-5)
        assert features["built"].iloc[ids].min() >= since
        return np.isclose(own, ours["distance"]).mean()

    with guide["connection"] as connection:
        connection.execute("SET enable_seqscan = off")
        assert min(agreement(0), agreement(2000)) > 0.95
        # The scan now gives up early, as it does by default in a large table.
        connection.execute("SET hnsw.max_scan_tuples = 1")
        connection.execute("SET hnsw.ef_search = 10")
        assert agreement(2009) > 0.95
        connection.execute("DROP INDEX houses_embedding_idx")
        assert agreement(0) == agreement(2008) == 1


def test_a_deployed_adapter_gives_our_ranking(server, tmp_path):
    (script := tmp_path / "guide.py").write_text(
        snippets(ROOT / "docs/search-postgres.md", "python")
    )
    with (guide := runpy.run_path(str(script)))["connection"] as connection:
        connection.execute("SET enable_seqscan = off")
        check_deployment(guide)
