"""A candidate of the search job, and its name."""

from dataclasses import dataclass

from nearwise.jobs.search.mixing import Mix
from nearwise.jobs.search.training import Method


@dataclass(frozen=True)
class Plan:
    method: Method
    mix: Mix = Mix()  # noqa: RUF009  (it is immutable)
    linear_share: float = 0.0
    """The share of the map that does best by itself, which is for `transform_queries`."""

    @property
    def family(self) -> str:
        """Maps and votes learn the same links, so they rise and fall together."""
        is_used = self.mix.share or self.mix.votes or self.method.maps_documents
        return "learned" if self.method.penalty is not None and is_used else ""

    @property
    def name(self) -> str:
        method, mix = self.method, self.mix
        if method.maps_documents:
            text = "map of both sides"
            if method.moves_documents:
                text += " and moves of the judged documents"
            text += f" (penalty {method.penalty:g})"
        elif mix.share:
            text = f"map of the queries (penalty {method.penalty:g})"
        else:
            text = method.measure.name
            if method.n_components:
                text += f" of {method.n_components} principal components"
        if mix.votes:
            text += f" + {mix.votes:g} votes"
        return f"{text} + {mix.blend:g} BM25" if mix.blend else text
