"""Any number of made-up people, some of them entered several times with mistakes."""

import numpy as np
import pandas as pd


def read_febrl(data, name):
    return pd.read_csv(data / "febrl" / f"dataset{name}.csv.gz", dtype="string")


def many_people(sample, n):
    """Each column's values are drawn from a FEBRL `sample`. Returns the table and its entities."""
    rng, n_people = np.random.default_rng(0), n * 7 // 10
    people = {name: rng.choice(cells.to_numpy(object), n_people) for name, cells in sample.items()}
    births = np.datetime64("1920-01-01") + rng.integers(30_000, size=n_people)
    people["date_of_birth"] = np.char.replace(births.astype(str), "-", "").astype(object)
    people["soc_sec_id"] = rng.integers(10**8, 10**9, n_people).astype(str).astype(object)
    entities = np.append(np.arange(n_people), rng.integers(n_people, size=n - n_people))
    table = {name: cells[entities] for name, cells in people.items()}
    for name, cells in table.items():
        fates = rng.random(n) + (np.arange(n) < n_people)
        mistyped = np.flatnonzero((fates < 0.15) & pd.notna(cells))
        cells[mistyped] = list(map(with_a_slip, cells[mistyped], rng.random((len(mistyped), 3))))
        cells[(fates >= 0.15) & (fates < 0.2)] = None
        replaced = np.flatnonzero((fates >= 0.2) & (fates < 0.25))
        cells[replaced] = rng.choice(people[name], len(replaced))
    order = rng.permutation(n)
    return pd.DataFrame(table, dtype="string").iloc[order].reset_index(drop=True), entities[order]


def with_a_slip(cell, draws):
    """One sign is changed, dropped, or swapped with the next."""
    at, signs = int(draws[0] * len(cell)), "0123456789" if cell.isdigit() else "aeioulnrst"
    slips = (
        cell[:at] + signs[int(draws[1] * 10)] + cell[at + 1 :],
        cell[:at] + cell[at + 1 :],
        cell[:at] + cell[at : at + 2][::-1] + cell[at + 2 :],
    )
    return slips[int(draws[2] * 3)] or None
