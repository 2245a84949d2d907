"""A learner beside its peers at equal quality: the time to reach each peer's own result."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import processes
from measures import OBJECTIVES
from tables import header, line


class Point(NamedTuple):
    seconds: float
    objective: float
    error: float


def comparison_header(title, error_name):
    columns = "seconds", "time over ours", "peak MB", "objective", error_name
    header(title, "job", "library", *columns, "we reach its objective", "we reach its error")


def compare(job, method, arrays, error, peers, *, published=None, path=True):
    """Print a line for nearwise and for each peer. Return their curves, as lists of `Point`.

    `error` takes a map. Where our default adds a penalty, `published` holds the parameters that
    take it off. That fit gets a line too, and is the one that must reach a peer's objective.
    Without `path`, only finished fits are measured.
    """
    runs = {"nearwise": ("nearwise", None)}
    if published and peers:
        settings = ", ".join(f"{name}={value}" for name, value in published.items())
        runs[f"nearwise, {settings}"] = "nearwise", published
    closest, curves = list(runs)[-1], {}
    for name, (library, params) in (runs | {peer: (peer, None) for peer in peers}).items():
        result = processes.fit(library, method, params=params, path=path and bool(peers), **arrays)
        # Timing noise must not make a longer fit look quicker than a shorter one.
        times = np.minimum(np.maximum.accumulate(result["times"]), result["seconds"])
        curves[name] = [
            Point(seconds, OBJECTIVES[method](L, **arrays), error(L))
            for seconds, L in zip(times, result["maps"], strict=True)
        ]
        end, reached = curves[name][-1], ["", ""]
        if library != "nearwise":
            reached = [
                _worded(time_to_reach(curves[closest], end, "objective"), end),
                _worded(time_to_reach(curves["nearwise"], end, "error"), end),
            ]
        line(
            job,
            name,
            f"{end.seconds:.3g}",
            f"{end.seconds / curves['nearwise'][-1].seconds:.4g}",
            f"{result['megabytes']:.0f}",
            f"{end.objective:.6g}",
            f"{end.error:.3g}",
            *reached,
        )
    return curves


def time_to_reach(curve, goal, measure):
    """The seconds from which `measure` stays no higher than the goal's, or None if it ends higher.

    A lucky early dip does not count, since nobody could know to stop there.
    """
    seconds = None
    for point in reversed(curve):
        if getattr(point, measure) > getattr(goal, measure):
            break
        seconds = point.seconds
    return seconds


def draw(jobs, path):
    """A column for each job's curves: the objective above, and the test error below."""
    figure = Figure((3.7 * len(jobs), 5.6), layout="constrained")
    columns = figure.subplots(2, len(jobs), sharex="col", squeeze=False).T
    for (job, curves), (above, below) in zip(jobs.items(), columns, strict=True):
        peer_colours = iter(["#d55e00", "#009e73"])
        for name, points in curves.items():
            colour = {"nearwise": "#0072b2"}.get(name, "#56b4e9")
            colour = colour if name.startswith("nearwise") else next(peer_colours)
            seconds, *measures = zip(*points, strict=True)
            for axes, values in zip((above, below), measures, strict=True):
                axes.plot(seconds, values, ".-", color=colour, linewidth=1.2, markersize=4)
                axes.plot(seconds[-1], values[-1], "o", color=colour, label=name)
        above.set(title=job, xscale="log", ylabel="objective (lower is better)")
        below.set(xlabel="seconds", ylabel="3-NN test error, %")
        below.xaxis.set_major_formatter("{x:g}")
        above.legend(frameon=False)
        for axes in above, below:
            axes.grid(alpha=0.25)
            axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Small dots are fits cut short, and large dots are finished fits.", size=9)
    figure.savefig(path, dpi=110)


def _worded(seconds, goal):
    return "never" if seconds is None else f"{seconds:.3g} s, {goal.seconds / seconds:.0f} times"
