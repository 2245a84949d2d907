"""What 100 answers teach, by the rule that picks the pairs, also when a tenth of them are wrong."""

import warnings

import numpy as np
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import nearwise as nw
from nearwise.learn.base import squared_lengths
from nearwise.use.questions import MetricPicker
from problems import letter
from tables import header, line

N_ANSWERS, N_RUNS = 100, 6


class Random(MetricPicker):
    def _pair(self, answers, pool, rng):
        return pool[0]


class Uncertain(MetricPicker):
    """The pair nearest to the middle of the distances judged same and those judged different."""

    def _pair(self, known, pool, rng):
        E = self._spaces(known)[-1]
        lengths, judged = (np.sqrt(squared_lengths(E, pairs)) for pairs in (pool, known.index))
        if len(np.unique(known.similar)) < 2:
            return pool[lengths.argmax() if known.similar.any() else lengths.argmin()]
        middle = (judged[known.similar].mean() + judged[~known.similar].mean()) / 2
        return pool[np.abs(lengths - middle).argmin()]


RULES = {"random pairs": Random, "most uncertain": Uncertain, "balanced (shipped)": MetricPicker}


def problems():
    X, y = letter(None)[:2]
    yield "8 letters", X[y < 8][:800], y[y < 8][:800]
    for name in "iris", "wine", "breast_cancer", "digits":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, X[:800], y[:800]


def outcome(rule, X, y, seed, wrong):
    questions, rng = nw.Questions(X, random_state=seed), np.random.default_rng(seed)
    questions._picker = rule(**vars(questions._picker))
    for _ in range(N_ANSWERS):
        a, b = questions.ask()
        questions.tell(a, b, bool((y[a] == y[b]) != (rng.random() < wrong)))
    model = nw.ConstrainedKMeans(len(set(y)), learner=nw.ITML()).fit(X, questions.answers)
    return adjusted_rand_score(y, model.labels_)


def run(options):
    sets = list(problems())
    header("Adjusted Rand index after 100 answers", "rule", "wrong", *(s[0] for s in sets), "mean")
    plain = [
        adjusted_rand_score(y, nw.ConstrainedKMeans(len(set(y))).fit_predict(scale(X)))
        for _, X, y in sets
    ]
    line("no answers", "", *(f"{score:.2f}" for score in [*plain, np.mean(plain)]))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for wrong in 0, 0.1:
            for name, rule in RULES.items():
                scores = [
                    np.mean([outcome(rule, X, y, seed, wrong) for seed in range(N_RUNS)])
                    for _, X, y in sets
                ]
                line(
                    name, f"{wrong:.0%}", *(f"{score:.2f}" for score in [*scores, np.mean(scores)])
                )
