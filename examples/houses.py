"""Value a house from its comparable sales, and draw them."""

import argparse
from importlib.resources import files
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import nearwise as nw
from nearwise.report import plot_residuals

SHOWN = ["neighbourhood", "built", "living_area", "bedrooms", "price"]


def main(picture):
    sales = pd.read_csv(files("nearwise") / "data" / "houses.csv").sample(frac=1, random_state=0)
    house, known = sales[:1], sales[1:]
    model = nw.AutoRegressor().fit(known.drop(columns="price"), known["price"])
    [value], [(low, high)] = model.predict(house), model.predict_interval(house, coverage=0.9)
    [rows], [weights] = model.evidence(house, k=8)
    comparables = known.iloc[rows].assign(weight=weights.round(3))

    print(model.verdict_, end="\n\n")
    print(house[SHOWN].to_string(), end="\n\n")
    print(f"Valued at ${value:,.0f}, with a 90% interval from ${low:,.0f} to ${high:,.0f}, by:")
    print(comparables[[*SHOWN, "weight"]].to_string())

    figure = Figure((9, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.scatter("living_area", "price", 6, "lightgrey", data=known, label="all sales")
    left.scatter("living_area", "price", 24, data=comparables, label="its comparable sales")
    area, ends = house["living_area"], [[value - low], [high - value]]
    left.errorbar(area, value, ends, fmt="D", color="C1", label="its value, and the interval")
    left.set(xlabel="living area in square feet", ylabel="price in dollars", title="One house")
    left.set(xlim=(500, 3000), ylim=(0, 400_000))
    left.legend(loc="upper left")
    plot_residuals(model.held_out_["truth"], model.held_out_["prediction"], ax=right)
    right.set_title("The sales that were set aside")
    figure.savefig(picture, dpi=90)
    return low, high, house, comparables


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    main(parser.parse_args().picture)
