"""
Clustering with a few answers
=============================

``Questions`` picks pairs of rows for you to judge, and ``ConstrainedKMeans`` clusters by the
answers. The data is the chemical analysis of 178 real wines of three cultivars, by Forina and
others. Here the known cultivars stand in for a person's answers. :doc:`The guide </judgements>`
says more.
"""

import matplotlib.pyplot as plt
from sklearn.cluster import KMeans
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score

import nearwise as nw

X, cultivar = load_wine(return_X_y=True, as_frame=True)

questions = nw.Questions(X)
for _ in range(30):
    a, b = questions.ask()
    questions.tell(a, b, cultivar[a] == cultivar[b])

taught = nw.ConstrainedKMeans(3, learner=nw.ITML()).fit(X, questions.answers)

# %%
# Compare the clusters with those of k-means on the raw columns. The adjusted Rand index is 1 when
# the clusters are exactly the cultivars, and near 0 when they are random.
groupings = {
    "The cultivars": cultivar,
    "k-means": KMeans(3, random_state=0).fit_predict(X),
    "After 30 answers": taught.labels_,
}
_, axes = plt.subplots(1, 3, figsize=(9, 3.2), sharey=True, layout="constrained")
for (name, labels), ax in zip(groupings.items(), axes, strict=True):
    ax.scatter(X["alcohol"], X["flavanoids"], 14, [f"C{label}" for label in labels])
    ax.set(title=name, xlabel="alcohol")
    print(f"{name}: adjusted Rand index {adjusted_rand_score(cultivar, labels):.2f}")
axes[0].set_ylabel("flavanoids")
plt.show()
