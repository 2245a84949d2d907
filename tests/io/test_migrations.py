"""A table's model from format version 1, whose encoder the later versions store differently."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

import nearwise as nw
from nearwise.io.model.migrations import migrated

SAVED = Path(__file__).parent / "saved" / "1" / "dated"
# The model was fitted on days before months, and left out the hour, the store and the land.
ROWS = pd.DataFrame(
    {
        "sold": ["01/02/2024", "03/04/2024"],
        "hour": [3, 4],
        "store_id": ["S1", "S2"],
        "land": "Peru",
        "size": [1.5, 9_999_999],
    }
)


def test_it_keeps_its_columns_and_its_reading_of_dates(tmp_path):
    model = nw.load(SAVED / "metric.nw")
    assert list(model.encoder_.dropped_) == ["hour", "store_id", "land"]
    assert model.encoder_.transform(ROWS).tolist() == [[19_754, 1.5], [19_816, 9_999_999]]
    assert_allclose(model.transform(ROWS), np.loadtxt(SAVED / "metric.txt"))
    nw.save(model, tmp_path / "again.nw")
    assert_array_equal(nw.load(tmp_path / "again.nw").transform(ROWS), model.transform(ROWS))


def test_what_the_oldest_encoders_lack_is_filled_in():
    fitted = {
        "columns_": {"dict": {"sold": {"dict": {"kind": "date", "day_first": True}}}},
        "dropped_": {"dict": {"notes": "is free text", "n": "is constant"}},
    }
    found = migrated({"kind": "TableEncoder", "fitted": fitted}, 1)["fitted"]
    assert found["columns_"]["dict"]["sold"]["dict"] == {"kind": "date", "order": "dmy"}
    assert found["dropped_kinds_"]["dict"] == {"notes": "category", "n": "number"}
