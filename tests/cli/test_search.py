import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
from nearwise.cli.search_input import read_judged
from nearwise.encode.tables.reading import UNSET
from nearwise.io.read.collection_files import Columns
from nearwise.report import write_report
from text_models import save_model

FIT = "fit q.npz --documents d.npz --links train.txt -o m.nw"


@pytest.fixture
def vectors(run):
    """The last 100 queries are for the test."""
    rng = np.random.default_rng(0)
    D, answers = rng.normal(size=(60, 16)), rng.integers(60, size=400)
    Q = D[answers] + rng.normal(size=(400, 16)) * np.repeat([0.3, 3], 8)
    np.savez("d.npz", X=D, ids=[f"d{row}" for row in range(60)])
    np.savez("q.npz", X=Q, ids=[f"q{row}" for row in range(400)], user=np.arange(400) // 2)
    lines = [f"q{row} 0 d{answer} 1\n" for row, answer in enumerate(answers)]
    Path("train.txt").write_text("".join(lines[:300]))
    Path("test.txt").write_text("".join(lines[300:]) + f"q399 0 d{(answers[-1] + 1) % 60} 3\n")
    return Q, D, answers


@pytest.fixture
def faq(run):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghij"), 6)) for _ in range(40)]
    rows = [
        (f"<b>{words[n % 8]} {words[8 + n % 8]}, {' '.join(rng.choice(words, 2))}?", answer)
        for n in range(96)
        for answer in [f"<i>See {words[n % 8] if n % 2 else words[16 + n % 8]} now"]
    ]
    (table := pd.DataFrame(rows, columns=["question", "answer"])).to_csv("faq.csv", index=False)
    return table


@pytest.mark.parametrize(
    ("name", "words"), [("dot", "dot product"), ("euclidean", "Euclidean distance")]
)
def test_the_commands_rank_by_a_declared_similarity(run, name, words, tmp_path):
    _, model = save_model(tmp_path, similarity_fn_name=name)
    rng = np.random.default_rng(0)
    Q, D = (rng.normal(size=(n, 8)) * rng.uniform(1, 4, (n, 1)) for n in (100, 40))
    ranks = np.argsort(-model.similarity(Q, D).numpy())
    np.savez("d.npz", X=D, ids=[f"d{row}" for row in range(40)])
    np.savez("q.npz", X=Q, ids=[f"q{row}" for row in range(100)])
    Path("train.txt").write_text("".join(f"q{q} 0 d{d} 1\n" for q, d in enumerate(ranks[:, 0])))
    assert f"Kept plain {words}" in run(f"{FIT} --no-votes --encoder {tmp_path / 'model'}").out
    found = json.loads(run("search m.nw d.npz --query q.npz -k 3 --json").out)
    assert [row["id"] for row in found] == [f"d{row}" for row in ranks[:, :3].ravel()]
    verdict = json.loads(run("evaluate m.nw d.npz --test q.npz --links train.txt --json").out)
    assert (verdict["baseline"], verdict["score"], verdict["plain_metric"]) == (1, 1, words)


def test_evaluate_agrees_with_trec_eval_on_what_search_lists(run, vectors):
    pytrec_eval, (Q, D, _) = pytest.importorskip("pytrec_eval"), vectors
    fit = run(f"{FIT} --json --group user")
    facts = json.loads(fit.out)
    assert (facts["n_rows"], facts["outcome"]) == (300, "helped")
    assert facts["unseen"]["measure"] == "nDCG@10"
    assert "Left out 100" in fit.err
    found = pd.DataFrame(json.loads(run("search m.nw d.npz --query q.npz -k 99 --json").out))
    assert len(found) == 400 * 60
    cosines = Q @ D.T / np.linalg.norm(D, axis=1)
    rankings = {
        "score": found.pivot(index="query", columns="id", values="score"),
        "baseline": pd.DataFrame(cosines).add_prefix("d").add_prefix("q", axis=0),
    }
    verdict = json.loads(run("evaluate m.nw d.npz --test q.npz --links test.txt --json").out)
    qrels = pytrec_eval.parse_qrel(Path("test.txt").read_text().splitlines())
    for name, scores in rankings.items():
        each = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut.10"}).evaluate(
            scores.to_dict("index")
        )
        assert verdict[name] == pytest.approx(pd.DataFrame(each).to_numpy().mean())

    own = run("search m.nw d.npz --query d.npz -k 99 -o own.csv")
    listed = pd.read_csv("own.csv")
    assert "60 of the queries are also documents" in own.err
    assert (len(listed), (listed["query"] == listed["id"]).sum()) == (60 * 59, 0)
    assert json.loads(run("export m.nw d.npz -o m.npz --json").out)["ids"][:2] == ["d0", "d1"]
    for line, words in {
        "neighbors m.nw d.npz --row 0": "nearwise search",
        "predict m.nw d.npz --query q.npz": "nearwise search",
        "transform m.nw d.npz -o e.csv": "nearwise search",
        "cluster d.npz --clusters 2 --model m.nw": "nearwise search",
        "embed d.npz --method mds --model m.nw -o e.csv": "nearwise search",
        "search m.nw d.npz why": "fitted on vectors",
        "search m.nw d.npz": "either a question",
        "search m.nw d.npz --query q.npz --id key": "no column 'key'",
        "evaluate m.nw d.npz --test q.npz": "--links FILE",
        f"{FIT} --target user --method nca": "takes no --target or --method",
        "fit q.npz --links train.txt -o m.nw": "--documents DOCS",
        "fit q.npz --documents d.npz --links train.txt -o train.txt": "also an input",
    }.items():
        result = run(line)
        assert (result.code, words in result.err) == (1, True), result.err


def test_a_table_of_questions_and_answers_is_enough(run, faq):
    fit = run("fit faq.csv -o m.nw --report page.html")
    assert "96 queries and 8 documents" in fit.out
    assert fit.out.count("nDCG@10") == 2
    found = json.loads(run("search m.nw faq.csv --query faq.csv -k 1 --json").out)
    assert (faq["answer"] == [line["text"] for line in found]).mean() > 0.9
    shown = run(f"search m.nw faq.csv {faq['answer'][1].split()[1]}").out.splitlines()
    assert (shown[0].split(), len(shown)) == (["rank", "id", "score", "text"], 9)
    assert shown[1].endswith(faq["answer"][1])
    page, held = Path("page.html").read_text(), nw.load("m.nw").held_out_
    best = held["query"][np.argmax(held["score"] - held["baseline"])]
    for text in faq.iloc[best]:
        assert text not in page
        assert text.replace("<", "&lt;").replace(">", "&gt;") in page


@pytest.mark.parametrize(
    "names",
    [
        ("faq.csv", "docs.csv", None),
        ("faq.csv", None, "faq.csv"),
        ("coded.csv", "docs.csv", None),
        ("questions.txt", None, "faq.csv"),
        ("questions.txt", "docs.csv", "faq.csv"),
    ],
)
def test_other_layouts_give_each_question_its_answer(faq, names):
    codes, answers = pd.factorize(faq["answer"])
    pd.DataFrame({"page_id": range(8), "text": answers})[::-1].to_csv("docs.csv", index=False)
    faq[["question"]].assign(page_id=codes).to_csv("coded.csv", index=False)
    Path("questions.txt").write_text("\n".join(faq["question"]))
    paths = (name and Path(name) for name in names)
    judged = read_judged(*paths, Columns(), UNSET, (None, None, None))
    pairs = {(judged.X[query], judged.links.to[answer]) for query, answer in judged.links.index}
    assert (pairs, len(judged.links.to)) == (set(faq.itertuples(index=False, name=None)), 8)


def test_a_model_remembers_the_columns_that_were_named(run, faq):
    faq[:24].set_axis(["asked", "said"], axis=1).to_csv("odd.csv", index=False)
    run("fit odd.csv --query-column asked --document-column said -o m.nw")
    found = json.loads(run("search m.nw odd.csv See --json").out)
    assert sorted(line["text"] for line in found) == sorted(set(faq["answer"]))


def test_a_report_takes_only_the_queries_of_the_fit(vectors):
    Q, D, answers = vectors
    links = nw.Links(np.column_stack([range(400), answers]), D, n_rows=400)
    adapter = nw.SearchAdapter().fit(Q, links)
    write_report(adapter, Q, links, "page.html")
    page = Path("page.html").read_text()
    assert all(f"{v.baseline:.1%}" in page for v in (adapter.verdict_, adapter.unseen_verdict_))
    with pytest.raises(ValueError, match="fitted on"):
        write_report(adapter, Q[:50], links[np.arange(50)], "page.html")
