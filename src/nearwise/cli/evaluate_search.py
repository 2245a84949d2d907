"""What `evaluate` does with a search adapter."""

from dataclasses import replace

import numpy as np

from nearwise.cli.search import ranked
from nearwise.cli.search_input import Judged
from nearwise.jobs.search.adapter import SearchAdapter, unlearned
from nearwise.judge.folds import read_row_info
from nearwise.judge.verdict import Verdict, judge
from nearwise.supervise.rankings import ndcg
from nearwise.supervise.validation import Scores

_DEPTH = 10


def judge_adapter(adapter: SearchAdapter, judged: Judged) -> Verdict:
    links, n = judged.links, judged.links.n_rows
    info = read_row_info(n, judged.per_row.get("groups"), None, judged.per_row.get("sample_weight"))
    weights = np.ones(n) if info.weights is None else info.weights
    groups = np.arange(n) if info.groups is None else info.groups

    def scores(model: SearchAdapter) -> Scores:
        found = ranked(model, judged.X, links.to, links.itself, _DEPTH)[1]
        values = ndcg(found, links.relevance(), _DEPTH)
        return Scores(*(part[weights > 0] for part in (values, values, weights, groups)))

    plain, name = scores(unlearned(adapter)), adapter.verdict_.plain_metric
    learned = plain if adapter.method_ == name else scores(adapter)
    verdict = judge(plain, learned, f"nDCG@{_DEPTH}", name)
    return replace(verdict, dimensions=adapter.verdict_.dimensions)
