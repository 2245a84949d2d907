import numpy as np
import pandas as pd
import pytest

import nearwise as nw


def rare(rng, n, count):
    return rng.permutation(n) < count


@pytest.mark.parametrize("amount", [1, 2.5], ids=["classes", "real"])
@pytest.mark.parametrize(("n", "positives"), [(40, 1), (300, 2), (2000, 16), (100_000, 50)])
def test_a_copy_of_a_rare_target_is_a_leak(n, positives, amount):
    rng = np.random.default_rng(0)
    y = rare(rng, n, positives)
    copies = {
        "copy": y * 1.0,
        "inverted": ~y,
        "text": np.where(y, "fraud", "fine"),
        "filled or not": np.where(y, "refunded", None),
    }
    others = {"noise": rng.normal(size=n), "flag": rare(rng, n, positives)}
    others["hint"] = y | rare(rng, n, n // 10)
    with pytest.warns(UserWarning, match="alone predicts"):
        assert nw.TableEncoder().fit(pd.DataFrame(copies | others), y * amount).leaks_ == [*copies]


def test_a_score_that_parts_a_rare_class_from_the_rest_is_a_leak():
    score = np.random.default_rng(0).normal(size=50_000)
    with pytest.warns(UserWarning, match="'score' alone predicts"):
        nw.TableEncoder().fit(pd.DataFrame({"score": score}), score > 3.5)


@pytest.mark.parametrize(("n", "positives"), [(30, 1), (40, 2), (60, 30), (500, 1), (6000, 5)])
def test_noise_is_no_leak_even_where_some_column_parts_the_classes_by_chance(n, positives):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(n, 400))
    table = pd.DataFrame(np.hstack([noise[:, :300], noise[:, 300:] > 0]))
    assert not nw.TableEncoder().fit(table, np.arange(n) < positives).leaks_


def test_a_class_for_each_row_makes_no_column_a_leak():
    table = pd.DataFrame({"size": np.random.default_rng(0).normal(size=50)})
    assert not nw.TableEncoder().fit(table, [f"k{row}" for row in range(50)]).leaks_
