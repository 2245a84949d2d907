import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import nearwise as nw
from nearwise.core.notices import quiet
from nearwise.encode.tables.bends import Layout, fit_bends

rng = np.random.default_rng(0)
N = 3000


def fitted(X, y, layout, groups=None):
    Y = ((y - y.mean()) / y.std())[:, None]
    return fit_bends(X, Y, np.ones(N), np.arange(N) if groups is None else groups, layout)


def test_each_effect_is_the_columns_own_part_of_an_additive_target():
    X = np.column_stack([rng.uniform(-2, 2, (N, 3)), np.eye(3)[rng.integers(3, size=N)]])
    parts = np.column_stack(
        [np.sin(3 * X[:, 0]), np.abs(X[:, 1]), 0 * X[:, 2], X[:, 3:] @ [0, 1, -1]]
    )
    bends, values = fitted(
        X, parts.sum(axis=1) + 0.2 * rng.normal(size=N), Layout((0, 1, 2), ((3, 6),))
    )
    effects = bends.apply(X, values)
    effects, parts = ((own - own.mean(axis=0)) / own.sum(axis=1).std() for own in (effects, parts))
    assert np.sqrt(np.mean((effects - parts) ** 2, axis=0)).max() < 0.04
    far = np.array([[2, 0, 0, 1, 0, 0], [50, 0, 0, 1, 0, 0]])
    assert_allclose(*bends.apply(far, bends.values(far)))


def hashed(codes):
    with quiet():
        encoder = nw.TableEncoder(standardize=False).fit(frame := pd.DataFrame({"shop": codes}))
    return encoder.transform(frame), encoder.schema.layout()


def test_a_rows_mean_target_comes_from_other_groups_alone():
    shops, groups = rng.integers(600, size=N), np.arange(N) // 2
    shops[1::2] = shops[::2]
    X, layout = hashed([f"s{shop}" for shop in shops])
    noise = rng.normal(size=N // 2)[groups]
    bends, values = fitted(X, noise, layout, groups)
    assert np.corrcoef(bends.values(X)[:, 0], noise)[0, 1] > 0.5
    assert abs(np.corrcoef(values[:, 0], noise)[0, 1]) < 0.1


def test_a_real_effect_of_many_categories_is_found_and_an_unseen_one_has_none():
    shops, levels = rng.integers(300, size=N), rng.normal(size=300)
    X, layout = hashed([f"s{shop}" for shop in shops])
    bends, values = fitted(X, levels[shops] + 0.5 * rng.normal(size=N), layout)
    assert np.corrcoef(values[:, 0], levels[shops])[0, 1] > 0.95
    assert bends.values(0 * X[:1]) == 0
