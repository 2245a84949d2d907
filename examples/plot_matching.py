"""
Matching records
================

``Matcher`` finds the rows that describe the same person, with no rules and no labels. The data is
Splink's sample of 1,000 synthetic records, which have typing errors and empty cells.
:doc:`The guide </matching>` explains the method.
"""

from importlib.resources import files

import matplotlib.pyplot as plt
import pandas as pd

import nearwise as nw

people = pd.read_csv(files("nearwise") / "data" / "people.csv", index_col="unique_id")
truth = people.pop("cluster")  # The right answer, which the matcher does not see.

matcher = nw.Matcher().fit(people)
print(people.assign(entity=matcher.cluster(people)).head(8).to_string())
print(f"F1 over all pairs of rows: {matcher.score(people, truth):.2f}")

# %%
# See how each column counted for or against two pairs of rows.
_, axes = plt.subplots(2, figsize=(8, 4.6), sharex=True, layout="constrained")
for pair, ax in zip([(1, 3), (1, 4)], axes, strict=True):
    columns = matcher.explain(people, pair).drop("(rivals)").fillna("(empty)")
    names = [f"{row.left} | {row.right}" for row in columns[:-1].itertuples()]
    colours = ["C0" if effect > 0 else "C3" for effect in columns["effect"]]
    ax.barh(range(len(columns)), columns["effect"], color=colours)
    ax.set_yticks(range(len(columns)), [*names, "before any comparison"])
    ax.axvline(0, color="black", linewidth=0.8)
    ax.invert_yaxis()
    ax.set_title(f"Rows {pair[0]} and {pair[1]}: log-odds {columns['effect'].sum():+.1f}")
ax.set_xlabel("what each column adds to the log-odds of a match")
plt.show()
