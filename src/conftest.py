"""Skip the doctests that need an extra which is not installed."""

import pytest

NEEDS = {"nearwise.learn.metrics.siamese.": "torch", "nearwise.encode.images.": "transformers"}


@pytest.fixture(autouse=True)
def _needed_extra(request: pytest.FixtureRequest) -> None:
    for prefix, module in NEEDS.items():
        if prefix in request.node.name:
            pytest.importorskip(module)
