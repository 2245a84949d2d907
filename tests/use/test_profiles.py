import pandas as pd
import pytest

import nearwise as nw


def test_a_profile_names_the_columns_that_differ_with_the_strongest_first():
    table = pd.DataFrame(
        {
            "wood": ["Oak", "oak", "Oak", "Oak", "elm", "elm"],
            "size": pd.array([1, 1, None, 1, 6, 6], "Int64"),
            "same": [0.0, 1.0] * 3,
        },
        index=range(9, 3, -1),
    )
    noise, large = nw.cluster_profiles(table, [7, 7, 7, 7, -1, -1])
    assert (noise["cluster"], noise["size"], large["cluster"], large["size"]) == (-1, 2, 7, 4)
    assert noise["profile"] == [  # The gaps are 2 * 2 / 3, and 3 / sqrt(6).
        {"column": "wood", "value": "elm", "share": 1, "overall": pytest.approx(1 / 3)},
        {"column": "size", "mean": 6, "overall": 3},
    ]
    assert [trait["column"] for trait in large["profile"]] == ["size", "wood"]
    with pytest.raises(ValueError, match="each of the 6 rows"):
        nw.cluster_profiles(table, [0, 1])
