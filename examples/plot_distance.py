"""
Learning a distance
===================

``AutoMetric`` tries several ways to learn a distance from labels, keeps the best, and tests it on
rows that it held out. The data is Slate's Letter Recognition set: 16 measurements of capital
letters, which were made by distorting 20 fonts at random. :doc:`The guide </tables>` explains the
method.
"""

from importlib.resources import files

import matplotlib.pyplot as plt
import pandas as pd

import nearwise as nw
from nearwise.report import plot_map

table = pd.read_csv(files("nearwise") / "data" / "letter.csv")
table = table[table["letter"].isin(list("BHKR"))]  # Four letters that are easy to confuse.
X, y = table.drop(columns="letter"), table["letter"]

metric = nw.AutoMetric().fit(X[:600], y[:600])
print(metric.method_)
print(metric.verdict_)

# %%
# Draw the rows that the fit did not see. A picture shows only the two main directions of a space,
# and the score in its title uses all of them.
new, truth = X[600:], y[600:]
_, axes = plt.subplots(1, 2, figsize=(9, 4.2), layout="constrained")
spaces = {"Euclidean": new, "Learned": metric.transform(new)}
for (name, places), ax in zip(spaces.items(), axes, strict=True):
    plot_map(places, truth, ax=ax)
    share = nw.retrieval_scores(places, truth)["P@10"]
    ax.set_title(f"{name}: {share:.0%} of the 10 nearest rows agree")
plt.show()
