"""What SearchAdapter is measured beside. Each chooses its settings on held-out training queries."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from nearwise.supervise.rankings import ndcg


def top(scores, k=10):
    rows = np.argpartition(-scores, k, axis=1)[:, :k]
    return np.take_along_axis(rows, np.argsort(-np.take_along_axis(scores, rows, 1)), 1)


def held_out(n):
    order = np.random.default_rng(0).permutation(n)
    return order[n // 4 :], order[: n // 4]


def adam_adapter(Q, D, relevance, rates=(3e-4, 1e-3), most_epochs=30, patience=3):
    """A linear map of the queries from the identity, by a softmax over all documents."""
    import torch

    queries, documents = torch.tensor(Q), torch.tensor(D)
    shares = torch.tensor(normalize(relevance, "l1").toarray(), dtype=torch.float32)

    def epochs(rows, rate):
        torch.manual_seed(0)
        W = torch.eye(Q.shape[1], requires_grad=True)
        optimiser = torch.optim.Adam([W], lr=rate)
        while True:
            yield W.detach().numpy().copy()
            for batch in torch.tensor(rows)[torch.randperm(len(rows))].split(64):
                scores = torch.nn.functional.normalize(queries[batch] @ W) @ documents.T / 0.05
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(scores, shares[batch]).backward()
                optimiser.step()

    (train, held), tried = held_out(len(Q)), []
    for rate in rates:
        scores = []
        for W in epochs(train, rate):
            scores.append(ndcg(top(Q[held] @ W @ D.T), relevance[held], 10).mean())
            if len(scores) > min(most_epochs, np.argmax(scores) + patience):
                break
        tried.append((max(scores), np.argmax(scores), rate))
    _, count, rate = max(tried)
    return next(W for epoch, W in enumerate(epochs(np.arange(len(Q)), rate)) if epoch == count)


def nudge(Q, D, relevance):
    """NUDGE-N (Zeighami and others, 2024): a bounded turn of each document toward its queries."""

    def moved(rows, gamma):
        G = normalize(sparse.csr_array(relevance[rows] > 0, dtype=np.float32).T @ Q[rows])
        along = np.vecdot(G, D)[:, None]
        turned = (1 - gamma / 2) * D + np.sqrt(gamma * (4 - gamma)) / 2 * normalize(G - along * D)
        return np.where(along <= 0, D, np.where(along >= 1 - gamma / 2, G, turned)).astype("f4")

    train, held = held_out(len(Q))
    gamma = max(
        np.arange(0, 0.5, 0.02),
        key=lambda g: ndcg(top(Q[held] @ moved(train, g).T), relevance[held], 10).mean(),
    )
    return moved(np.arange(len(Q)), gamma)


def fine_tuned(name, queries, documents, relevance):
    """One epoch of sentence-transformers' in-batch softmax, in batches of 16 at a rate of 2e-5."""
    import torch
    from sentence_transformers import SentenceTransformer

    torch.manual_seed(0)
    model = SentenceTransformer(name, device="cpu").train()
    optimiser = torch.optim.AdamW(model.parameters(), lr=2e-5)
    pairs = np.random.default_rng(0).permutation(np.transpose(relevance.nonzero()))
    for batch in np.array_split(pairs, -(-len(pairs) // 16)):
        first, second = (
            model(model.preprocess([texts[row] for row in rows]))["sentence_embedding"]
            for texts, rows in zip((queries, documents), batch.T, strict=True)
        )
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(
            20 * first @ second.T, torch.arange(len(batch))
        ).backward()
        optimiser.step()
    return model.eval()


def rank_fusion(*all_scores):
    return sum(1 / (61 + np.argsort(np.argsort(-s, kind="stable"))) for s in all_scores)
