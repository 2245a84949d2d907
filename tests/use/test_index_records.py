"""Ids, metadata, filters, removal and rebuilding, against a plain dict and a plain sort."""

import datetime
import os
import pickle
import threading
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import nearwise as nw
from nearwise.use.indexing import segments
from samples import hidden_classes

X, y = hidden_classes(n=300)
IDS = [f"{row:04}" for row in range(300)]
FACTS = pd.DataFrame(
    {
        "country": pd.Categorical(np.array(["DE", "FR", None])[np.arange(300) % 3]),
        "year": 2000 + np.arange(300) % 25,
        "price": (np.arange(300) % 10 / 10).astype(np.float32),
        "sold": pd.date_range("2024-01-01", periods=300, tz="Europe/Paris"),
        "day": [datetime.date(2024, 1, 1 + row % 28) for row in range(300)],
        "used": np.arange(300) % 2 == 0,
    },
    index=np.arange(300)[::-1],
)
INDEX = nw.Index().add(X, IDS, FACTS)


def clustered(n, d=24, seed=0):
    rng = np.random.default_rng(seed)
    centres, spread = np.random.default_rng(9).normal(size=(2, 30, d))
    labels = rng.integers(30, size=n)
    return 2 * centres[labels] + spread[labels] * rng.normal(size=(n, d)), labels


@pytest.fixture(scope="module")
def graph():
    pytest.importorskip("faiss")
    rows, labels = clustered(8000)
    facts = {"cluster": labels, "coin": np.arange(8000) % 100}
    index = nw.Index(approximate=True, n_jobs=1).add(rows, metadata=facts)
    assert index._ready().segments[0].lookup.state()
    return index, rows, pd.DataFrame(facts)


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_changes_answers_as_a_dict_does(seed, monkeypatch, tmp_path):
    monkeypatch.setattr(segments, "_SMALL", 4)
    rng, index, known, n_added = np.random.default_rng(seed), nw.Index(), {}, 0
    for step in range(40):
        ids = rng.choice(400, rng.choice([1, 5, 30, 250], p=[0.3, 0.3, 0.3, 0.1]), replace=False)
        if step % 3 == 2:
            index.remove(gone := [own for own in ids if own in known])
            known = {own: entry for own, entry in known.items() if own not in gone}
        else:
            rows, kinds = rng.integers(6, size=(len(ids), 3)), rng.integers(4, size=len(ids))
            index.add(rows, ids, {"kind": kinds})
            known |= dict(
                zip(ids, zip(range(n_added, 10**6), rows, kinds, strict=False), strict=True)
            )
            n_added += len(ids)
        if step % 9 == 8:
            nw.save(index, tmp_path / "index.nw")
            index = nw.load(tmp_path / "index.nw")
        assert len(index) == len(known)
        if step % 4 and known:
            query, kinds = rng.integers(6, size=3), rng.choice(4, 1 + step % 3).tolist()
            truth = sorted(
                (np.linalg.norm(row - query), n, own, kind) for own, (n, row, kind) in known.items()
            )
            k = min(7, len(known))
            assert index.search([query], k)[1][0].tolist() == [line[1] for line in truth[:k]]
            found = index.lookup([query], k=7, where={"kind": kinds})
            passing = [(own, gap, kind) for gap, _, own, kind in truth if kind in kinds][:7]
            assert_allclose(found[["id", "distance", "kind"]], np.reshape(passing, (-1, 3)))
            inside = [own for gap, _, own, _ in truth if gap <= 3]
            assert index.lookup([query], radius=3)["id"].tolist() == inside
    assert len(index._contents.segments) <= 6


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ({"country": "DE"}, "country == 'DE'"),
        ({"country": None}, "country.isna()"),
        ({"country": ["FR", None], "used": True}, "country != 'DE' and used"),
        ({"country": "de"}, "year < 0"),
        ({"country": []}, "year < 0"),
        ({"year": slice(2003, 2005)}, "2003 <= year <= 2005"),
        ({"year": slice(None, 2001.5)}, "year <= 2001"),
        ({"year": np.array([2001, 2024])}, "year in [2001, 2024]"),
        ({"year": {2001.0, 2002.5}}, "year == 2001"),
        ({"price": 0.1}, "0.05 < price < 0.15"),
        ({"sold": slice("2024-03-01", "2024-03-05")}, "sold.dt.month == 3 and sold.dt.day <= 5"),
        (
            {"day": "2024-01-01", "id": slice("0100", None)},
            "id in ['0112', '0140', '0168', '0196', '0224', '0252', '0280']",
        ),
        ({}, "year > 0"),
    ],
)
def test_a_filter_gives_the_nearest_rows_that_pass(where, query):
    table = FACTS.assign(id=IDS, distance=cdist(X[:1] + 1, X)[0])
    expected = table.query(query).nsmallest(6, "distance")
    found = INDEX.lookup(X[:1] + 1, k=6, where=where)
    assert list(found) == ["query", "id", "distance", *FACTS]
    for name in "id", "year", "sold", "day", "used":
        assert found[name].tolist() == expected[name].tolist()


def test_a_radius_lists_all_rows_inside_unless_k_is_given():
    D = cdist(X[:9], X)
    found = INDEX.lookup(X[:9], radius=(radius := np.quantile(D, 0.3)))
    assert found.groupby("query").size().tolist() == (radius >= D).sum(axis=1).tolist()
    assert_allclose(found["distance"], np.sort(D, axis=1)[np.sort(D, axis=1) <= radius])
    assert len(INDEX.lookup(X[:9], k=2, radius=radius)) == 18
    assert len(INDEX.lookup(X[:9])) == 45
    assert len(INDEX.lookup(X[:1], k=10**9)) == 300


def test_columns_may_come_later_widen_and_share_a_name_with_the_listing():
    index = nw.Index().add([[0]], [7], {"n": [1], "note": [np.nan]})
    index.search([[0]], 1)
    index.add([[1], [2]], [8, 9], {"n": [2.5, 3], "note": ["a", "b"], "id": ["x", "y"]})
    found = index.add([[3]], 10, {"note": "c"}).lookup([[0]], where={"id": [None, "x"]})
    assert found.astype(object).where(found.notna(), -1).to_dict("list") == {
        "query": [0, 0, 0], "id": [7, 8, 10], "distance": [0, 1, 3], "n": [1, 2.5, -1],
        "note": [-1, "a", "c"], "id (column)": [-1, "x", -1],
    }  # fmt: skip
    assert list(index.remove([7, 8, 9, 10]).lookup([[0]])) == list(found)
    assert nw.Index().lookup([[0]]).empty


def test_metadata_go_by_position_keep_their_digits_and_may_hold_tags():
    large = pd.Series([2**60 + 1, None, 3], [9, 4, 0], "Int64")
    facts = {"large": large, "tags": [["a", "b"], [], ["b", "c"]], "n": pd.Series([1, 2, 3])}
    index = nw.Index().add([[0], [1], [2]], metadata=facts)
    assert index.lookup([[0]])["large"].tolist() == [2**60 + 1, None, 3]
    for wanted, rows in ("b", [0, 2]), (["c", "z"], [2]), ("z", []):
        assert index.lookup([[0]], where={"tags": wanted})["id"].tolist() == rows


def test_the_index_keeps_its_own_copy_of_what_it_was_given():
    rows, ids, facts = np.eye(2), np.array([4, 5]), pd.DataFrame({"n": [1.0, 2.0]})
    index = nw.Index().add(rows, ids, facts)
    rows[:], ids[:], facts.loc[0, "n"] = 9, 9, 9
    assert index.lookup([[1, 0]], 1).iloc[0].tolist() == [0, 4, 0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.add(X[:2]), "need ids too"),
        (lambda index: index.add(X[:2], ["0001", "0001"]), "'0001' is given more than once"),
        (lambda index: index.add(X[:2], ["0001", None]), "missing"),
        (lambda index: index.add(X[:2], ["0001"]), "1 ids for 2 rows"),
        (lambda index: index.add(X[:2], [1, 2]), "are texts, but 1 is not"),
        (lambda index: index.add(X[:2], [1.5, 2]), "whole numbers"),
        (lambda index: index.add(X[:2], IDS[:2], FACTS[:3]), "3 rows, and X has 2"),
        (lambda index: index.add(X[:2], IDS[:2], {"year": ["old", "new"]}), "different type.*year"),
        (lambda index: index.add(X[:2], IDS[:2], {"odd": [1, "a"]}), "'odd'.*of one type"),
        (lambda index: index.add(X[:2, :2], IDS[:2]), "2 columns"),
        (lambda index: index.remove(["0001", "1"]), "such as '1'. Nothing was removed"),
        (lambda index: index.lookup(X[:1], where={"land": "DE"}), "only id, country, year"),
        (lambda index: index.lookup(X[:1], where={"year": "2001"}), "holds int64"),
        (lambda index: index.lookup(X[:1], where={"sold": 2024}), "holds timestamp"),
        (lambda index: index.lookup(X[:1], where={"year": slice(1, 9, 2)}), "cannot be filtered"),
        (lambda index: index.lookup(X[:1], where="year > 2001"), "from columns to values"),
        (lambda index: index.lookup(X[:1], radius=-1), "cannot be negative, but it is -1"),
        (lambda index: index.lookup(X[:1], radius=np.nan), "a number"),
    ],
)
def test_a_bad_call_names_its_cause_and_changes_nothing(call, message):
    before = (index := nw.Index().add(X, IDS, FACTS)).lookup(X[:3])
    with pytest.raises(ValueError, match=message):
        call(index)
    pd.testing.assert_frame_equal(index.lookup(X[:3]), before)


def test_a_similarity_lists_scores_down_to_the_radius():
    metric = nw.OASIS().fit(X, y)
    index = nw.Index(metric).add(X[:200], metadata={"y": y[:200]})
    index.search(X[:1])
    index.add(X[200:], metadata={"y": y[200:]}).remove(range(50))
    scores = np.sort(metric.pairwise_similarities(X[:1], X[50:])[0, y[50:] == 1])[::-1]
    found = index.lookup(X[:1], where={"y": 1}, radius=scores[40:42].mean())
    assert_allclose(found["score"], scores[:41])


def test_a_blend_with_bm25_obeys_filters_and_removals():
    texts = [f"{colour} {thing}" for colour in ("red", "blue") for thing in ("fox", "hen", "owl")]
    links = nw.Links(np.column_stack([np.arange(60), np.arange(60) % 6]), texts, n_rows=60)
    adapter = nw.SearchAdapter().fit([f"{texts[i % 6]} q{i}" for i in range(60)], links)
    adapter.blend_ = 50.0
    index = nw.Index(adapter).add(texts, texts, {"is_red": np.arange(6) < 3})
    assert index.lookup(["red fox"], 1)["id"].item() == "red fox"
    assert index.lookup(["red fox"], 1, where={"is_red": False})["id"].item() == "blue fox"
    index = pickle.loads(pickle.dumps(index.remove("red fox").add(["green fox"], ["new"])))
    fresh = nw.Index(adapter).add([*texts[1:], "green fox"]).search(["red fox"], 6)
    assert_allclose(index.search(["red fox"], 6), [fresh[0], fresh[1] + 1], atol=1e-6)
    assert index.rerank(["red fox"], [[0, 3]], 2)[1].tolist() == [[3, -1]]


@pytest.mark.parametrize("kind", ["array", "frame", "numbered", "texts", "plain"])
def test_a_rebuilt_index_equals_a_new_one(kind, tmp_path):
    frame = pd.DataFrame(X)
    rows = {
        "frame": frame.add_prefix("c").assign(land=FACTS["country"].to_numpy()),
        "numbered": frame,
        "texts": [f"word{label} other{row % 7}" for row, label in enumerate(y)],
    }.get(kind, X)
    learner = {"frame": nw.TableEncoder, "texts": nw.TextEncoder}.get(kind, nw.Covariance)
    old, new = (learner().fit(rows[part]) for part in (slice(150), slice(100, None)))
    index = nw.Index() if kind == "plain" else nw.Index(old, keep_rows=True)
    nw.save(index.add(rows, IDS, FACTS).remove(IDS[:20]), tmp_path / "index.nw")
    rebuilt = nw.load(tmp_path / "index.nw").rebuild(new).add(rows[:1], ["a"], FACTS[:1])
    fresh = nw.Index(new).add(rows, IDS, FACTS).remove(IDS[:20]).add(rows[:1], ["a"], FACTS[:1])
    pd.testing.assert_frame_equal(rebuilt.lookup(rows[:9]), fresh.lookup(rows[:9]))
    assert_array_equal(rebuilt.search(rows[:9])[1], fresh.search(rows[:9])[1])


def test_an_emptied_index_is_rebuilt_and_goes_on_numbering():
    metric = nw.PCA(n_components=2).fit(X)
    for old, first in (nw.Index(), 0), (nw.Index().add(X[:3]).remove([0, 1, 2]), 3):
        assert old.rebuild(metric).add(X).search(X[:1], 1)[1].item() == first


def test_an_index_says_why_it_cannot_be_rebuilt():
    metric = nw.LDA().fit(X, y)
    with pytest.raises(ValueError, match="keep_rows=True"):
        nw.Index(metric).add(X).rebuild(metric)
    with pytest.raises(ValueError, match="as data frames, or never"):
        nw.Index(keep_rows=True).add(X).add(pd.DataFrame(X))
    with pytest.raises(ValueError, match="sparse"):
        nw.Index(metric, keep_rows=True).add(sparse.csr_array(X))


def test_searches_see_each_change_whole_while_another_thread_writes(monkeypatch):
    monkeypatch.setattr(segments, "_SMALL", 4)
    index, seen = nw.Index().add(X + 100, range(300)), []
    index.add(np.zeros((2, 5)), [-1, -2], {"turn": [0, 0]})

    def write():
        for turn in range(1, 80):
            index.add(np.zeros((2, 5)), [-1, -2], {"turn": [turn, turn]}).remove([turn])

    def read():
        while writer.is_alive():
            found = index.lookup(np.zeros((1, 5)), radius=1)
            seen.append((*found["id"], found["turn"].nunique()))

    threads = [
        writer := threading.Thread(target=write),
        *(threading.Thread(target=read) for _ in "abc"),
    ]
    for action in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            action(thread)
    assert (set(seen), len(index)) == ({(-1, -2, 1)}, 223)


def share_found(found, queries, rows, allowed, k=10):
    D = np.where(allowed, cdist(queries, rows), np.inf)
    assert_allclose(found["distance"], D[found["query"], found["id"]])
    assert len(found) == k * len(queries)
    return np.mean(found["distance"] <= 1e-9 + np.sort(D)[found["query"], k - 1])


def test_the_graph_is_searched_as_widely_as_the_stated_recall_needs():
    pytest.importorskip("faiss")
    rows, queries = np.split(np.random.default_rng(0).normal(size=(6300, 32)), [6000])
    for target, most in (0.7, 0.85), (0.95, 0.99):
        index = nw.Index(approximate=True, target_recall=target, n_jobs=1).add(rows)
        found = share_found(index.lookup(queries, 10), queries, rows, True)
        assert target - 0.015 < found == pytest.approx(index.recall(queries, 10))
        assert found < most


@pytest.mark.parametrize(
    "where", [{"coin": slice(0, 49)}, {"coin": 3}, {"cluster": slice(0, 14)}, {"cluster": 4}]
)
def test_a_filter_on_a_graph_gives_k_rows_at_the_usual_recall(graph, where):
    (index, rows, facts), queries = graph, clustered(100, seed=1)[0]
    [(name, wanted)] = where.items()
    ends = (wanted.start, wanted.stop) if isinstance(wanted, slice) else (wanted, wanted)
    found = index.lookup(queries, 10, where=where)
    assert share_found(found, queries, rows, facts[name].between(*ends).to_numpy()) > 0.93


def test_a_saved_graph_is_mapped_not_built_again_and_forgets_removed_records(
    graph, tmp_path, monkeypatch
):
    monkeypatch.setattr("nearwise.io.model.file.SMALLEST_MAPPED", 1000)
    index, rows, path = pickle.loads(pickle.dumps(graph[0])), graph[1], tmp_path / "index.nw"
    index.add(rows[:1] + 1, [-5], {"name": ["Forgettable"]}).remove([-5, *range(100)])
    expected = index.lookup(rows[:200], 10)
    nw.save(index, path)
    assert b"Forgettable" not in path.read_bytes()
    assert zipfile.ZipFile(path).testzip() is None
    monkeypatch.setattr("nearwise.engine.approximate.GraphLookup._tune", None)
    loaded = nw.load(path, mmap=True)
    assert isinstance(loaded._contents.segments[0].vectors.base, np.memmap)
    assert loaded._contents.segments[0].records["metadata.coin"].null_count == 100
    path = path.with_stem("other") if os.name == "nt" else path  # Windows locks a mapped file.
    nw.save(loaded.add(rows[:1] + 50, [-1]), path)
    for same in loaded, nw.load(path):
        pd.testing.assert_frame_equal(same.lookup(rows[:200], 10), expected)
        assert same.remove([100]).lookup(rows[:1] + 50, 1)["id"].item() == -1
    assert expected["id"].min() == 100


@pytest.mark.parametrize("part", ["links", "levels", "entry", "upper"])
def test_a_damaged_graph_is_refused_before_it_is_followed(graph, part):
    state = graph[0].__getstate__()
    own = state["contents"]["segments"][0]["graph"]
    if part == "upper":  # a link on the second level, to a row that has only the first
        own["links"][64 * np.argmax(own["levels"] > 1) + 64] = np.argmin(own["levels"])
    else:
        own[part] = own[part] + 8000
    (index := nw.Index()).__setstate__(state)
    with pytest.raises(ValueError, match="damaged"):
        index.search(graph[1][:1])


def test_rows_that_were_added_as_records_can_be_rebuilt():
    frame = pd.DataFrame({"size": [1.5, 2.5, 9.0], "wood": ["oak", "elm", "oak"]})
    encoder = nw.TableEncoder().fit(frame)
    index = nw.Index(encoder, keep_rows=True).add(frame[:2].to_dict("records")).add(frame.iloc[2])
    assert index.rebuild(encoder).search(frame, k=1)[1].tolist() == [[0], [1], [2]]


@pytest.mark.parametrize("is_product", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_query_among_scattered_rows_is_answered_as_many_are(is_product, dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 40)).astype(dtype)[rng.integers(5000, size=20_000)]  # with copies
    shops, queries = rng.integers(10, size=len(X)), rng.normal(size=(6, 40))
    metric = nw.OASIS().fit(X[:200], shops[:200]) if is_product else None
    index = nw.Index(metric).add(X, metadata={"shop": shops})
    together = index.lookup(queries, 30, where={"shop": 3})
    alone = pd.concat([index.lookup(query[None], 30, where={"shop": 3}) for query in queries])
    assert_array_equal(alone["id"], together["id"])
    assert_allclose(alone.iloc[:, 2], together.iloc[:, 2], rtol=1e-12)


def test_a_filter_that_recurs_sees_each_change_and_is_told_from_its_look_alikes():
    index = nw.Index().add(np.arange(4.0)[:, None], metadata={"size": [7, 7, 8, 7]})

    def found(wanted):
        return index.lookup([[0.0]], where={"size": wanted})["id"].tolist()

    assert found(7) == found(7) == [0, 1, 3]
    with pytest.raises(ValueError, match="cannot be filtered"):
        found("7")
    index.remove([1])
    assert found(7) == [0, 3]
    index.add([[0.5]], metadata={"size": [7]})
    assert found(7) == [0, 4, 3]
    assert found(np.arange(8, 3000)) == [2]
