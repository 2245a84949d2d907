"""
Better search
=============

``SearchAdapter`` learns from questions with known answers to rank documents better. The data is a
sample of MetaTool, by Huang and others: 895 model-written requests, each with the description of
the one software tool that serves it. :doc:`The guide </vectors>` explains the method.
"""

from importlib.resources import files

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import nearwise as nw

table = pd.read_csv(files("nearwise") / "data" / "tools.csv")
questions = table["question"]
answers, documents = pd.factorize(table["answer"])

# %%
# Learn from 700 questions. Each link joins the row of a question to the row of its document.
links = nw.Links(np.column_stack([np.arange(700), answers[:700]]), documents, n_rows=700)
adapter = nw.SearchAdapter().fit(questions[:700], links)
print(adapter.verdict_)

# %%
# Search for the other 195 questions, with the adapter and with the same text vectors without it.
_, learned = nw.Index(adapter).add(documents).search(questions[700:], k=10)
embed = adapter.encoder_.transform
_, plain = nw.Index().add(embed(documents)).search(embed(questions[700:]), k=10)

_, ax = plt.subplots(figsize=(6.5, 3.6), layout="constrained")
for name, rows in {"plain cosine": plain, "with the adapter": learned}.items():
    found = (rows == answers[700:, None]).cumsum(axis=1).mean(axis=0)
    ax.plot(range(1, 11), 100 * found, "o-", label=name)
    print(f"{name}: the right tool is first for {found[0]:.0%} of the new questions")
ax.set(xlabel="results shown", ylabel="% of new questions answered", xticks=range(1, 11))
ax.legend()
plt.show()
