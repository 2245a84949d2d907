"""Made-up people and products, entered more than once and with slips."""

import numpy as np
import pandas as pd


def words(rng, count):
    sounds = [a + b for a in "bdfghklmnprstvz" for b in "aeiou"]
    return np.array(["".join(rng.choice(sounds, 3)) for _ in range(count)], object)


def with_slips(table, rng, rate=0.15):
    def slip(cell):
        at, fate = rng.integers(len(cell)), rng.random()
        return cell[:at] + cell[at + 1 :] if fate < rate else None if fate < 1.4 * rate else cell

    return table.map(slip)


def people(n=200, seed=0):
    rng = np.random.default_rng(seed)
    born = np.datetime64("1950-01-01") + rng.integers(20_000, size=n)
    return pd.DataFrame(
        {
            "first": rng.choice(words(rng, 60), n),
            "last": rng.choice(words(rng, 120), n),
            "born": born.astype(str),
            "town": rng.choice(words(rng, 12), n),
            "phone": [f"0{number}" for number in rng.integers(10**8, 10**9, n)],
        }
    )


def repeated_people(n=200, seed=0):
    """The table, and the person in each row."""
    rng = np.random.default_rng(seed)
    entities = rng.permutation(np.append(np.arange(n), rng.integers(n, size=n // 2)))
    return with_slips(people(n, seed).iloc[entities].reset_index(drop=True), rng), entities


def products(n=240, seed=0):
    """Two shops, and for each left row its right one or -1. Sister models differ in one digit."""
    rng = np.random.default_rng(seed)
    vocabulary, makers, titles = words(rng, 150), words(rng, 8), ([], [])
    for _ in range(n // 3):
        maker, about, series = rng.choice(makers), rng.choice(vocabulary, 5), rng.integers(100, 999)
        for model in range(3):
            for own, dash in zip(titles, ("", "-"), strict=True):
                chatter = [*rng.choice(about, 3, replace=False), *rng.choice(vocabulary, 3)]
                own.append(" ".join([maker, f"x{dash}{series}{model}", *chatter]))
    prices = rng.lognormal(4, 1, n)
    left, right = (
        pd.DataFrame({"title": own, "price": (prices * rng.uniform(0.9, 1.1, n)).round(2)})
        for own in titles
    )
    stocked = rng.permutation(n)[: 3 * n // 4]
    partners = pd.Index(stocked).get_indexer(range(n))
    return left, right.iloc[stocked].reset_index(drop=True), partners


def judged(partners):
    """Each left row with the right rows of its own and its sister models, and the answers."""
    index = np.array(
        [
            (row, partners[other])
            for row in range(len(partners))
            for other in row // 3 * 3 + np.arange(3)
        ]
    )
    index = index[index[:, 1] >= 0]
    return index, partners[index[:, 0]] == index[:, 1]
