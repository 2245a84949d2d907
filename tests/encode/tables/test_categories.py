import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import nearwise as nw
from nearwise.encode.tables.encoder import refitted


def towns(n_values, n_columns=1):
    cells = [f"town{row % n_values}" for row in range(3 * n_values)] + ["town7"] * 9
    return pd.DataFrame({f"c{place}": cells for place in range(n_columns)})


def hashed(table):
    with pytest.warns(UserWarning, match="rarer ones are hashed: 'c0' has"):
        return nw.TableEncoder().fit(table)


def test_ordinary_columns_are_one_hot_however_many_there_are():
    table = towns(64, 20)
    assert_array_equal(nw.TableEncoder().fit_transform(table), pd.get_dummies(table))


@pytest.mark.parametrize(("n_values", "n_columns"), [(97, 1), (1500, 1), (999, 10), (70, 48)])
def test_the_width_is_bounded(n_values, n_columns):
    encoder = hashed(table := towns(n_values, n_columns))
    width = encoder.transform(table).shape[1]
    assert width <= min(96 * n_columns, 384)
    assert width == len(set(encoder.get_feature_names_out())) == len(encoder.schema.spreads())
    assert refitted(encoder, table[n_values:]).transform(table).shape[1] == width


def test_hashed_values_lie_about_as_far_apart_as_one_hot_ones(tmp_path):
    nw.save(hashed(table := towns(1001)), tmp_path / "encoder.nw")
    encoder = nw.load(tmp_path / "encoder.nw")
    rows = encoder.transform(table)
    assert_array_equal(rows[:1001], rows[1001:2002])
    gaps = pdist(rows[:1001], "sqeuclidean")
    assert gaps.min() > 0.25
    assert gaps.mean() == pytest.approx(2, rel=0.01)
    assert_array_equal(rows[7], encoder.get_feature_names_out() == "c0=town7")
    later = pd.DataFrame({"c0": [" TOWN999", "elsewhere", None]})
    assert_array_equal(encoder.transform(later), rows[999] * [[1], [0], [0]])
    assert encoder.imputed(later)["c0"].tolist() == [False, True, True]


def test_the_hash_that_saved_encoders_rely_on_does_not_change():
    digest = 0x36710B74  # printf town999 | b2sum -l 32
    signs = [1 if bit == "1" else -1 for bit in f"{digest:032b}"]
    row = hashed(towns(1001)).transform(pd.DataFrame({"c0": ["town999"]}))[0]
    assert_allclose(row[-32:] * np.sqrt(32), signs)


def test_an_encoder_that_was_saved_with_many_one_hot_columns_keeps_them():
    table, encoder = towns(300), nw.TableEncoder().fit(towns(9))
    encoder.columns_ = {"c0": {"kind": "category", "values": sorted(set(table["c0"]))}}
    assert_array_equal(encoder.transform(table), pd.get_dummies(table))
