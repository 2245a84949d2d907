import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bodies
import nearwise as nw
from nearwise import shapes
from nearwise.io import model_file
from nearwise.registry import registered_in
from samples import hidden_classes

LEARNERS = registered_in("nearwise.learners")
del LEARNERS["Siamese"]  # It needs PyTorch, and has tests of its own.
SAVED = Path(__file__).parent / "saved"
X, y = hidden_classes()
FRAME = pd.DataFrame(X).add_prefix("c")


@pytest.fixture
def path(tmp_path):
    nw.save(nw.LDA().fit(X, y), tmp_path / "model.nw")
    return tmp_path / "model.nw"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner_comes_back_whole(name, path):
    metric = LEARNERS[name]().fit(FRAME, y)
    nw.save(metric, path)
    loaded = nw.load(path)
    assert loaded.get_params() == metric.get_params()
    assert vars(loaded).keys() == vars(metric).keys()
    assert_array_equal(answers(loaded, FRAME), answers(metric, FRAME))


def test_the_choice_of_output_comes_back(path):
    nw.save(nw.load(path).set_output(transform="pandas"), path)
    assert list(nw.load(path).transform(X)) == ["lda0", "lda1"]


def test_an_index_comes_back_whole(path):
    index = nw.Index(nw.load(path)).add(X[:30]).add(X[30:])
    nw.save(index, path)
    assert_array_equal(nw.load(path).search(X), index.search(X))


def answers(model, rows):
    if isinstance(model, shapes.ShapeIndex):
        return model.search([bodies.tube(0.2)], 3)[0]
    if isinstance(model, shapes.SpectralDescriptor | shapes.SupervisedDictionary):
        return model.transform([bodies.tube(0.2)])
    if isinstance(model, nw.Index):
        return model.search(rows, 3)[0]
    if isinstance(model, nw.PairVerifier):
        return model.decision_function(rows, rows[::-1])
    names = "pairwise_similarities", "predict", "transform"
    return next(getattr(model, name) for name in names if hasattr(model, name))(rows)


@pytest.mark.parametrize("saved", sorted(SAVED.glob("*/*.nw")), ids=lambda p: p.stem)
def test_files_from_released_versions_give_their_old_answers(saved):
    if "siamese" in saved.stem:
        pytest.importorskip("torch")
    rows = pd.read_csv(SAVED / "rows.csv")
    model, expected = nw.load(saved), np.loadtxt(saved.with_suffix(".txt"))
    # Convolutions and signatures pass through float32, whose rounding differs between machines.
    is_rough = "shapes" in type(model).__module__ or "siamese" in type(model).__module__
    assert_allclose(np.squeeze(answers(model, rows)), expected, atol=1e-4 if is_rough else 1e-9)


def test_every_kind_has_a_saved_file():
    manifests = b"".join(
        zipfile.Path(p, "manifest.json").read_bytes() for p in SAVED.glob("*/*.nw")
    )
    assert [
        kind for kind in registered_in("nearwise") if f'"kind": "{kind}"'.encode() not in manifests
    ] == []


def test_any_cut_or_changed_byte_is_refused_or_harmless(path):
    whole, expected = path.read_bytes(), nw.load(path).transform(X)
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="cut short or damaged"):
            nw.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            loaded = nw.load(path)
        except ValueError:
            continue
        assert_array_equal(loaded.transform(X), expected)


@pytest.mark.parametrize(
    "change",
    [lambda m, _: m.update(version=99), lambda m, _: m["model"].update(kind="subprocess.Popen")],
)
def test_a_newer_file_asks_for_an_upgrade(path, change):
    rewrite(path, change)
    with pytest.raises(ValueError, match="Upgrade"):
        nw.load(path)


def test_a_pickle_inside_the_file_is_never_run(path, tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.save(content := io.BytesIO(), np.array([Payload()]), allow_pickle=True)
    rewrite(path, lambda _, members: members.update({"arrays/0.npy": content.getvalue()}))
    with pytest.raises(ValueError, match="damaged"):
        nw.load(path)
    assert not (tmp_path / "ran").exists()


def test_a_failed_write_leaves_the_old_file_and_no_litter(path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("No space left")

    before = path.read_bytes()
    monkeypatch.setattr(model_file, "write_array", full_disk)
    with pytest.raises(OSError, match="No space"):
        nw.save(nw.PCA().fit(X), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
