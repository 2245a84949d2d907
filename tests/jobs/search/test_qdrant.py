import runpy

import pytest

from searches import check_deployment
from test_manual import ROOT, snippets


def test_a_deployed_adapter_gives_our_ranking(tmp_path):
    pytest.importorskip("qdrant_client")
    (script := tmp_path / "guide.py").write_text(snippets(ROOT / "docs/search-qdrant.md", "python"))
    check_deployment(runpy.run_path(str(script)))
