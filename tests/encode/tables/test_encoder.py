import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwise as nw
from nearwise.core.rows import as_pandas
from nearwise.encode.tables.encoder import refitted

RNG = np.random.default_rng(0)
N = 200
SIZE = RNG.normal(size=N)


def encoded(column, fitted_on=None):
    encoder = nw.TableEncoder(standardize=False).fit(pd.DataFrame({"c": fitted_on or column}))
    return encoder.transform(pd.DataFrame({"c": column}))


@pytest.mark.filterwarnings("ignore:Left out")
@parametrize_with_checks([nw.TableEncoder()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-02-01", "2024-03-13", None],
        ["01/02/2024", "13/03/2024", ""],
        ["2/1/24", "3/13/24", "NA"],
        ["01.02.2024", "2024-03-13 00:00:00", "13.03.2024"],
        ["1 Feb 2024", "March 13, 2024", "?"],
        ["2024-02-01T01:00+01:00", "13-Mar-24", None],
        list(pd.to_datetime(["2024-02-01", "2024-03-13", None])),
    ],
)
def test_each_way_to_write_a_date_gives_the_same_day(dates):
    assert_array_equal(encoded(dates)[:2, 0], [19754, 19795])


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y %H:%M", "%m-%d-%Y %H:%M:%S", "%d %b %Y %H:%M", "%B %d, %Y %I:%M %p"]
)
def test_dates_in_one_format_and_a_few_in_another_are_all_read(form):
    minutes = np.r_[10, np.random.default_rng(0).integers(30_000_000, size=99)]
    moments = pd.to_datetime(minutes, unit="m")
    dates = [*moments[:90].strftime(form), *moments[90:].strftime("%d-%b-%Y, %H:%M")]
    assert_allclose(encoded(dates)[:, 0], minutes / 1440, rtol=1e-12)


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        (["01/02/2024", "03/04/2024"], "'01/02/2024' could have the day or the month first"),
        (["13/02/2024", "02/13/2024"], "day first in '13/02/2024'"),
        (["2024-01-02", "2024-02-30"], "'2024-02-30' in row 1"),
    ],
)
def test_a_date_that_could_be_misread_is_refused(dates, cause):
    with pytest.raises(ValueError, match=cause):
        encoded(dates)


def test_a_later_date_is_read_as_the_fitted_ones_were():
    assert encoded(["01/02/2024"], fitted_on=["13/02/2024", "14/02/2024"]).item() == 19754
    with pytest.raises(ValueError, match="could have the day"):
        encoded(["01/02/2024"], fitted_on=["2024-02-13", "2024-02-14"])


USELESS = {
    "an id": RNG.permutation(N),
    "an index with gaps": np.sort(RNG.permutation(3 * N)[:N]),
    "a key": [f"K{row:x}" for row in range(N)],
    "a ticket": [f"order {row} B{row % 7}" for row in range(N)],
    "a constant": ["Ely", "ELY "] * (N // 2),
    "nothing": [None] * N,
}
USEFUL = {
    "hour": np.arange(N) % 24,
    "day": pd.date_range("2020-01-01", periods=N).day,
    "year": 1820 + np.arange(N),
    "store_id": [f"S{row % 12}" for row in range(N)],
    "id": RNG.integers(5, size=N),
    "age": np.sort(RNG.integers(18, 90, N)),
    "pay": RNG.integers(20_000, 90_000, N),
    "sorted pay": np.sort(RNG.integers(20_000, 90_000, N)),
    "paid": RNG.random(N) < 0.5,
    "species": ["Adelie Penguin (Pygoscelis adeliae)", "Gentoo penguin (Pygoscelis papua)"]
    * (N // 2),
}


def test_numbers_with_words_among_them_keep_both():
    cells = [f"{row}.5 {'mm' if row % 2 else 'cm'}" for row in range(20)] + ["<3", "lost", "7", ""]
    encoder = nw.TableEncoder(standardize=False).fit(table := pd.DataFrame({"x": cells}))
    rows = pd.DataFrame(encoder.transform(table), columns=encoder.get_feature_names_out())
    assert list(rows) == ["x", "x=<", "x=cm", "x=lost", "x=mm"]
    assert rows["x"].tolist() == [*(np.arange(20) + 0.5), 3, 9, 7, 9]
    assert rows.iloc[[0, 1, 20, 21, 22], 1:].to_numpy().tolist() == [
        [0, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0],
    ]  # fmt: skip


def test_a_stray_word_among_numbers_is_named_and_can_be_kept():
    table = pd.DataFrame({"x": ["4o", *map(str, SIZE)]})
    with pytest.raises(ValueError, match=r"'4o' in row 0.*'mixed'"):
        nw.TableEncoder().fit(table)
    encoder = nw.TableEncoder(standardize=False, kinds={"x": "mixed"})
    assert_allclose(encoder.fit_transform(table)[:, 0], [4, *SIZE])


def test_it_drops_what_cannot_be_learned_from_and_says_so():
    table = pd.DataFrame(USELESS | USEFUL)
    with pytest.warns(UserWarning, match="'a ticket' looks like an id"):
        assert list(nw.TableEncoder().fit(table).columns_) == list(USEFUL)
    with pytest.warns(UserWarning, match="Left out"):
        assert "an id" in nw.TableEncoder(keep=["An ID"]).fit(table).columns_


@pytest.mark.parametrize("real", [False, True])
def test_only_a_column_that_gives_the_target_away_is_called_a_leak(real):
    y = SIZE if real else np.sort(RNG.integers(3, size=N))
    table = pd.DataFrame(
        {"echo": np.exp(y), "hint": y + RNG.normal(0, 0.5, N), "flag": np.arange(N) < 3}
    )
    with pytest.warns(UserWarning, match="'echo' alone predicts"):
        assert nw.TableEncoder().fit(table, y).leaks_ == ["echo"]


def test_later_tables_match_by_name_and_may_have_gaps_and_new_categories(tmp_path):
    table = pd.DataFrame({"Size": SIZE, "wood": ["oak", "elm"] * (N // 2)})
    nw.save(nw.TableEncoder().fit(table), tmp_path / "encoder.nw")
    encoder = nw.load(tmp_path / "encoder.nw")
    later = pd.DataFrame({"extra": 0, " WOOD": ["Oak ", "yew"], "size": [None, "2"]})
    sizes = (np.array([np.median(SIZE), 2]) - SIZE.mean()) / SIZE.std()
    assert_allclose(encoder.transform(later), np.column_stack([sizes, [0, 0], [1, 0]]))
    assert encoder.imputed(later).to_numpy().tolist() == [[True, False], [False, True]]
    with pytest.raises(ValueError, match="'wood' is needed"):
        encoder.transform(table[["Size"]])
    with pytest.raises(ValueError, match="'big' in row 1"):
        encoder.transform(later.assign(size=[1, "big"]))


@pytest.mark.parametrize("n", [2, 7, 50])
def test_a_wide_table_of_mixed_number_types_is_filled_and_scaled_as_pandas_would(n):
    rng = np.random.default_rng(n)
    table = pd.DataFrame(rng.normal(size=(n + 2, 40)).round(2) * 100 + 0.5).add_prefix("x")
    table.iloc[2:] = table.iloc[2:].mask(rng.random((n, 40)) < 0.3)
    table = table.astype({"x1": "float32", "x2": "Float64", "x3": "double[pyarrow]", "x4": object})
    floats = table.astype(float)
    encoder = nw.TableEncoder().fit(table)
    expected = (floats.fillna(floats.median()) - floats.mean()) / floats.std(ddof=0)
    assert_allclose(encoder.transform(table[table.columns[::-1]]), expected, atol=1e-12)
    assert_array_equal(encoder.imputed(table), floats.isna())
    assert_allclose(refitted(encoder, table[:2]).schema.spreads(), floats[:2].std(ddof=0))
    with pytest.raises(ValueError, match="'x9' has 'inf' in row 1"):
        encoder.transform(table.assign(x9=np.where(table.index == 1, np.inf, 0)))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, pa.record_batch])
def test_other_data_frames_are_encoded_and_matched_by_name(convert):
    days = pd.to_datetime(["2024-02-01", None, "2024-03-13", "2024-02-02"] * (N // 4))
    table = pd.DataFrame(
        {"size": SIZE, "wood": ["oak", None, "elm", "elm"] * (N // 4), "day": days}
    )
    fitted = nw.TableEncoder().fit(table)
    expected = fitted.transform(table)
    assert_array_equal(nw.TableEncoder().fit_transform(convert(table)), expected)
    assert_array_equal(fitted.transform(convert(table[["day", "wood", "size"]])), expected)
    numbers = pd.DataFrame({"a": SIZE, "b": SIZE**2})
    metric = nw.LDA().fit(numbers, SIZE > 0)
    assert_array_equal(metric.transform(convert(numbers)), metric.transform(numbers))
    with pytest.raises(ValueError, match="same order"):
        metric.transform(convert(numbers[["b", "a"]]))
    with pytest.raises(ValueError, match="'wood' does not hold numbers"):
        nw.LDA().fit(convert(table), SIZE > 0)


@pytest.mark.parametrize("convert", [pl.Series, pa.array, lambda cells: pa.chunked_array([cells])])
def test_other_series_become_those_of_pandas(convert):
    series = as_pandas(convert(["a", None]))
    assert series.iloc[0] == "a"
    assert series.isna().tolist() == [False, True]


def test_a_lazy_frame_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"X\.collect"):
        nw.TableEncoder().fit(pl.LazyFrame({"size": SIZE}))


def test_records_and_single_rows_are_encoded_as_their_frame_is():
    frame = pd.DataFrame({"size": [1.5, 2.5, 9.0], "wood": ["oak", "elm", "oak"]})
    encoder = nw.TableEncoder().fit(frame.to_dict("records"))
    expected = nw.TableEncoder().fit_transform(frame)
    for whole in frame.to_dict("records"), frame.to_dict("list"):
        assert encoder.transform(whole).tolist() == expected.tolist()
    for one in frame.iloc[1], frame.iloc[1].to_dict():
        assert encoder.transform(one).tolist() == expected[[1]].tolist()


def test_one_name_may_be_kept_and_a_wrong_one_lists_the_columns():
    frame = pd.DataFrame({"row": [1, 2, 3], "size": [1.5, 2.5, 9.0]})
    assert list(nw.TableEncoder(keep="row").fit(frame).columns_) == ["row", "size"]
    with pytest.raises(ValueError, match="'sise' is needed, but the table has only 'row', 'size'"):
        nw.TableEncoder(keep=["sise"]).fit(frame)
