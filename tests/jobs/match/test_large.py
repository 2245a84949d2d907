"""Tables that are matched by blocking keys and in parts. Small limits stand in for large tables."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearwise as nw
import records as made_up
from nearwise.jobs.match.applying import linker_of
from nearwise.jobs.match.columns import Column
from nearwise.jobs.match.large.hashing import hashed
from nearwise.jobs.match.large.kernels import block_pairs
from nearwise.jobs.match.large.keys import Keys
from nearwise.jobs.match.verdict import entity_f1

TABLE, TRUTH = made_up.repeated_people(2000)
LIMITS = {
    "jobs.match.large.limits.MOST_SMALL": 1000,
    "jobs.match.large.sample.N_ANCHORS": 400,
    "jobs.match.large.sample._PROFILED": 500,
    "jobs.match.large.batches._MOST_PAIRS": 700,
    "jobs.match.updating.FEWEST_ROWS": 1000,
    "engine.blocks.partitions.FRAME_ROWS": 1100,
    "io.parquet_parts.FRAME_ROWS": 900,
}


@pytest.fixture(scope="module", autouse=True)
def small_limits():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in LIMITS.items():
            patch.setattr(f"nearwise.{name}", value)
        yield


@pytest.fixture(scope="module")
def fitted(small_limits):
    return (matcher := nw.Matcher().fit(TABLE)), matcher.cluster(TABLE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    TABLE[:1900].to_parquet(folder / "a.parquet")
    TABLE[1900:].to_parquet(folder / "b.parquet", row_group_size=250)
    return folder


def test_keys_from_a_sample_find_what_a_full_search_does(fitted):
    matcher, found = fitted
    assert matcher.counts_["records"] < 0.6 * len(TABLE)
    whole = linker_of(matcher, TABLE, None, whole=True).link(False)
    assert entity_f1(TRUTH, found) > max(entity_f1(TRUTH, whole.entities) - 0.02, 0.96)
    pairs = whole.links.pairs[:300]
    expected = 1 / (1 + np.exp(-whole.links.scores[:300]))
    assert_allclose(matcher.predict_proba(TABLE, pairs), expected, atol=0.02)


def test_the_order_repeats_and_idle_columns_change_nothing(fitted):
    rows = np.random.default_rng(0).permutation(np.r_[: len(TABLE), :200])
    table = TABLE.assign(n=range(len(TABLE)), site="north").iloc[rows]
    table["first"] = table["first"].str.upper().fillna("N/A")
    matcher = nw.Matcher().fit(table)
    assert set(matcher.dropped_) == {"n", "site"}
    assert entity_f1(fitted[1], matcher.cluster(table)[np.unique(rows, return_index=True)[1]]) == 1


def test_an_id_that_only_a_few_rows_share_is_compared():
    ids = [f"k{own}" for own in np.random.default_rng(0).permutation(10**6)[: len(TABLE)]]
    ids[7] = ids[8]
    assert not nw.Matcher().fit(TABLE.assign(tax_id=ids)).dropped_


def test_a_folder_gives_the_same_entities_and_is_written_back(fitted, folder, tmp_path):
    table = nw.open_parquet(folder)
    assert len(table.parts) == 3
    assert_array_equal(found := nw.Matcher().fit(table).cluster(table), fitted[1])
    for _ in range(2):
        nw.write_parquet(table, tmp_path / "out", entity=found)
    written = pd.read_parquet(tmp_path / "out")
    pd.testing.assert_frame_equal(written, TABLE.assign(entity=found), check_dtype=False)
    with pytest.raises(OSError, match=r"holds [ab]\.parquet"):
        nw.write_parquet(table, folder)


def test_lists_and_records_are_flattened_as_in_memory(tmp_path):
    tags, box = [["a", None, "", "b"], [], None, ["c"]], [{"x": 1}, {"x": 2}, None, {"x": 4}]
    pd.DataFrame({"tags": tags, "box": box}).to_parquet(path := tmp_path / "t.parquet")
    whole = nw.open_parquet(path).whole().fillna("")
    assert whole.to_dict("list") == {"tags": ["a|b", "", "", "c"], "box.x": ["1", "2", "", "4"]}


def test_a_cluster_gives_them_too_though_it_loses_a_worker(fitted, folder):
    distributed = pytest.importorskip("distributed")

    class Loss(distributed.SchedulerPlugin):
        """Closes the first worker that has passed rows to a shuffle."""

        lost = None

        def transition(self, key, start, finish, *_, worker=None, **__):
            if "shuffle" in str(key) and finish == "memory" and not Loss.lost:
                Loss.lost = worker
                cluster.scheduler.close_worker(worker)

    options = {
        "processes": False,
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": 50,
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        cluster.scheduler.add_plugin(Loss())
        with distributed.Client(cluster):
            assert_array_equal(fitted[0].cluster(nw.open_parquet(folder)), fitted[1])
    assert Loss.lost


def test_a_matcher_of_a_small_table_gets_keys_for_a_large_one():
    matcher = nw.Matcher().fit(TABLE[TRUTH < 400])
    assert matcher.blocking_ is None
    assert entity_f1(TRUTH, matcher.cluster(TABLE)) > 0.95


def test_two_large_tables_are_linked_only_across():
    left, right = TABLE[:1400], TABLE[1400:].rename(columns={"first": "given"})
    matcher = nw.Matcher().fit(left, to=right)
    links = matcher.match(left, to=right)
    is_right = TRUTH[links["left"]] == TRUTH[links["right"] + 1400]
    assert matcher.blocking_
    assert is_right.mean() > 0.97
    assert is_right.sum() > 0.93 * np.sum(TRUTH[:1400, None] == TRUTH[1400:])


def test_rules_and_answers_hold_after_saving(fitted, tmp_path):
    a, b, c = np.unique(TRUTH, return_index=True)[1][:3]
    twins = np.flatnonzero(fitted[1] == np.flatnonzero(np.bincount(fitted[1]) == 2)[5])
    table = TABLE.assign(tax=None, land=np.random.default_rng(0).choice(["DE", "FR", ""], 3000))
    table.loc[[a, b], "tax"], table.loc[[a, b, c], "land"] = "81-40", ""
    y = nw.Pairs([[b, c], twins], [True, False], n_rows=len(table))
    nw.save(nw.Matcher(identifiers=["tax"], must_agree=["land"]).fit(table, y), tmp_path / "m.nw")
    found = nw.load(tmp_path / "m.nw").cluster(table[::-1])[::-1]
    assert (len({*found[[a, b, c]]}), len({*found[twins]})) == (1, 2)
    assert table["land"].replace("", None).groupby(found).nunique().max() == 1


def test_sources_have_one_row_each_in_batches_too():
    shops = pd.Series(TRUTH).groupby(TRUTH).cumcount() % 3
    table = TABLE.assign(shop=shops)
    found = nw.Matcher(source="shop", one_per_source=True).fit(table).cluster(table)
    assert not table.assign(entity=found).duplicated(["entity", "shop"]).any()
    assert entity_f1(TRUTH, found) > 0.9


def test_the_hashes_that_saved_matchers_hold_never_change():
    read = hashed(pd.DataFrame({"v": ["Ann Lee+"]}), [Column("v", "v", "name")], 0)
    slots, members = np.array([[0, 0], [0, 1], [-1, -1]]), np.ones((1, 3), bool)
    keys = Keys(slots, members, np.array([7]), 1, 1.0).values(read)
    assert (read.keys[0], keys[0, 0]) == (3830850007894041747, 16454036565279510327)


def test_labels_give_a_verdict_that_holds_for_the_other_entities():
    matcher = nw.Matcher().fit(TABLE, np.where(TRUTH < 700, TRUTH, np.nan))
    _, low, high = matcher.verdict_.learned["F1"]
    assert low <= entity_f1(TRUTH[TRUTH >= 700], matcher.cluster(TABLE)[TRUTH >= 700]) <= high
    assert high - low < 0.08


def test_new_rows_are_added_by_the_keys():
    matcher = nw.Matcher().fit(TABLE[:2950])
    previous = np.r_[matcher.cluster(TABLE[:2950]), [-1] * 50]
    found = matcher.cluster(TABLE, previous=previous)
    assert entity_f1(found, matcher.cluster(TABLE)) > 0.995
    assert np.mean(found[:2950] == previous[:2950]) > 0.995


def test_poor_keys_give_way_to_a_full_search(monkeypatch):
    monkeypatch.setattr("nearwise.jobs.match.large.limits.LEAST_RECALL", 1.1)
    assert nw.Matcher().fit(TABLE).blocking_ is None
    monkeypatch.setattr("nearwise.jobs.match.large.limits._MOST_WHOLE", 2000)
    with pytest.warns(UserWarning, match="too large for a full search"):
        assert nw.Matcher().fit(TABLE).blocking_


@pytest.mark.parametrize(
    ("kind", "same", "other"),
    [
        ("name", ["José Ørn", " JOSE  orn"], "Jose Orn+"),
        ("name", [None, "", "N/A", "unknown", "#REF!"], "x"),
        ("code", ["00501", "501", 501.0], "5010"),
        ("number", ["1,299.50", 1299.5], "12995"),
        ("date", ["1971-03-25", "25/03/1971", "19710325", pd.Timestamp("1971-03-25")], "19710326"),
    ],
)
def test_spellings_of_one_value_have_one_hash(kind, same, other):
    frames = (pd.DataFrame({"v": [value]}) for value in [*same, other])
    *keys, last = (hashed(frame, [Column("v", "v", kind)], 0).keys[0] for frame in frames)
    assert (len({*keys}), last in keys) == (1, False)


@pytest.mark.parametrize("offset", [0, 30])
def test_blocks_give_all_their_pairs_unless_they_are_large(offset):
    keys = np.random.default_rng(0).integers(12, size=60)
    entries = np.sort(keys << 30 | np.arange(60))
    every = [(a, b) for a, b in combinations(range(60), 2) if keys[a] == keys[b]]
    expected = [a << 32 | b for a, b in every if not offset or a < offset <= b]
    assert_array_equal(np.sort(block_pairs(entries, 30, offset, 20)), expected)
    assert len(block_pairs(np.arange(60), 30, offset, 2)) <= 120
