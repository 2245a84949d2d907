"""
Predictions with evidence
=========================

``AutoRegressor`` values a house, gives an interval, and names the sales behind its answer. The data
is 2,930 real house sales in Ames, Iowa, gathered by Dean De Cock. :doc:`The guide </prediction>`
explains the method.
"""

from importlib.resources import files

import matplotlib.pyplot as plt
import pandas as pd

import nearwise as nw
from nearwise.report import plot_residuals

sales = pd.read_csv(files("nearwise") / "data" / "houses.csv").sample(frac=1, random_state=0)
house, known = sales[:1], sales[1:]

model = nw.AutoRegressor().fit(known.drop(columns="price"), known["price"])
print(model.verdict_)

# %%
# Value the house that was left out, and list the sales that weigh most in its value.
[value], [(low, high)] = model.predict(house), model.predict_interval(house, coverage=0.9)
[rows], [weights] = model.evidence(house, k=8)
similar = known.iloc[rows].assign(weight=weights.round(3))

shown = ["neighbourhood", "built", "living_area", "bedrooms", "price"]
print(house[shown].to_string())
print(f"\nValued at ${value:,.0f}, with a 90% interval from ${low:,.0f} to ${high:,.0f}, by:")
print(similar[[*shown, "weight"]].to_string())
print(model.explain_prediction(house, known.drop(columns="price"), known["price"]))

_, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
left.scatter("living_area", "price", 6, "lightgrey", data=known, label="all sales")
left.scatter("living_area", "price", 24, data=similar, label="its comparable sales")
ends = [[value - low], [high - value]]
left.errorbar(
    house["living_area"], value, ends, fmt="D", color="C1", label="its value and interval"
)
left.set(xlabel="living area in square feet", ylabel="price in dollars", title="One house")
left.set(xlim=(500, 3000), ylim=(0, 400_000))
left.legend(loc="upper left")
plot_residuals(model.held_out_["truth"], model.held_out_["prediction"], ax=right)
right.set_title("Errors on the held-out sales")
plt.show()
