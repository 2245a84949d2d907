import contextlib
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import bodies
import nearwise as nw
from nearwise import shapes
from nearwise.core.registry import registered_in
from nearwise.io.model import file as model_file
from nearwise.io.model.parts import STEPS
from samples import bars, hidden_classes

LEARNERS = registered_in("nearwise.learn.metrics")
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
    if isinstance(model, nw.TextEncoder):
        return model.transform(["A pàrcel, lost", "密码 पासवर्ड"])
    if isinstance(model, nw.ImageEncoder):
        pytest.importorskip("transformers")
        with contextlib.chdir(SAVED):  # Its network is the folder of that name.
            return model.set_params(cache_dir=False).transform(bars(2)[0])
    if isinstance(model, nw.Index) and isinstance(model.metric, nw.SearchAdapter):
        asked = [
            "Where are the lost parcels?",
            "a café in C#",
            "密码 पासवर्ड oak",
            "which word is 3",
        ]
        return np.hstack(model.search(asked, 3))
    if isinstance(model, nw.Index) and model._contents.has_ids:
        pytest.importorskip("faiss")
        found = model.lookup(rows, 2, where={"kind": [0, 1]})
        ids = found["id"].str[1:].astype(int)
        return np.column_stack([ids, found[["distance", "kind"]], found["note"].isna()])
    if isinstance(model, nw.Matcher):
        table = pd.read_csv(SAVED / "records.csv", dtype=str)
        return [model.explain(table, pair)["effect"] for pair in ((0, 1), (0, 2))]
    if isinstance(model, nw.Index):
        return model.search(rows, 3)[0]
    if isinstance(model, nw.PairVerifier):
        return model.decision_function(rows, rows[::-1])
    if isinstance(model, nw.AutoClassifier | nw.AutoRegressor):
        own = getattr(model, "predict_proba", None) or model.predict_interval
        return np.column_stack([own(rows), *model.evidence(rows, 2), model.is_far(rows)])
    names = "pairwise_similarities", "predict", "transform"
    return next(getattr(model, name) for name in names if hasattr(model, name))(rows)


@pytest.mark.parametrize("saved", sorted(SAVED.glob("*/*.nw")), ids=lambda p: p.stem)
@pytest.mark.filterwarnings("ignore:.* lie far from all training rows")
def test_files_from_released_versions_give_their_old_answers(saved):
    if "siamese" in saved.stem:
        pytest.importorskip("torch")
    rows = pd.read_csv(SAVED / "rows.csv")
    model, expected = nw.load(saved), np.loadtxt(saved.with_suffix(".txt"))
    # Convolutions, signatures and texts pass through float32, which machines round differently.
    is_rough = any(
        word in type(model).__module__
        for word in ("images", "shapes", "siamese", "text", "search", "prediction", "matching")
    )
    # A matcher's records have copies, which count once.
    tolerance = 0.02 if isinstance(model, nw.Matcher) else 1e-4 if is_rough else 1e-9
    assert_allclose(np.squeeze(answers(model, rows)), expected, atol=tolerance)


def test_every_kind_has_a_saved_file():
    manifests = b"".join(
        zipfile.Path(p, "manifest.json").read_bytes() for p in SAVED.glob("*/*.nw")
    )
    assert [
        kind
        for kind in registered_in("nearwise") | STEPS
        if f'"kind": "{kind}"'.encode() not in manifests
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


@pytest.mark.parametrize(
    "step",
    [
        preprocessing.StandardScaler(),
        preprocessing.StandardScaler(with_mean=False, with_std=False),
        preprocessing.MinMaxScaler((-1, 2), clip=True),
        preprocessing.MaxAbsScaler(),
        preprocessing.RobustScaler(quantile_range=(10, 90)),
        preprocessing.Normalizer("l1"),
        SimpleImputer(strategy="median"),
        SimpleImputer(strategy="constant", fill_value=2),
        make_pipeline(nw.TableEncoder(), preprocessing.MinMaxScaler()),
        "passthrough",
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:Column 'c0' alone")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_pipeline_and_its_index_come_back_whole(step, dtype, path):
    rows = FRAME.astype(dtype).mask(isinstance(step, SimpleImputer) & (FRAME > 3))
    model = make_pipeline(step, nw.LDA()).fit(rows, y)
    nw.save(model, path)
    assert_array_equal(nw.load(path).transform(2 * rows), model.transform(2 * rows))
    nw.save(index := nw.Index(model).add(rows), path)
    assert_array_equal(nw.load(path).search(2 * rows), index.search(2 * rows))


def test_a_pipeline_holds_no_code_and_no_cache(path, tmp_path):
    with pytest.raises(TypeError, match="cannot hold a FunctionTransformer"):
        nw.save(make_pipeline(preprocessing.FunctionTransformer(abs), nw.LDA()).fit(X, y), path)
    nw.save(make_pipeline(preprocessing.StandardScaler(), nw.LDA()).fit(X, y), path)
    rewrite(path, lambda m, _: m["model"]["parameters"].update(memory=str(tmp_path)))
    assert nw.load(path).memory is None
    rewrite(path, lambda m, _: m["model"].update(kind="sklearn.FunctionTransformer"))
    with pytest.raises(ValueError, match="does not know"):
        nw.load(path)


def test_a_pipeline_with_an_unfitted_step_is_not_saved(path):
    with pytest.raises(ValueError, match="not completely fitted"):
        nw.save(make_pipeline(preprocessing.StandardScaler(), nw.LDA().fit(X, y)), path)


def parts_of(value):
    """Each fitted attribute, field of state and measure of a column, with the dict it is in."""
    if isinstance(value, dict):
        column = value.get("dict", {}) if "kind" in value.get("dict", {}) else {}
        owner = value.get("fitted", value.get("state", column))
        for group in {"bends_", "smoother_", "space_", "possible_", "intervals_"} & set(owner):
            yield from ((owner[group]["dict"], name) for name in list(owner[group]["dict"]))
        yield from ((owner, name) for name in list(owner))
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from parts_of(item)


@pytest.mark.parametrize("saved", sorted(SAVED.glob("*/*.nw")), ids=lambda p: p.stem)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.filterwarnings("ignore:.* lie far from all training rows")
def test_a_file_without_a_part_is_refused_or_gives_its_old_answers(saved, tmp_path):
    if "siamese" in saved.stem:
        pytest.importorskip("torch")
    rows, path = pd.read_csv(SAVED / "rows.csv")[:3], tmp_path / "m.nw"
    path.write_bytes(saved.read_bytes())
    manifest = json.loads(zipfile.Path(saved, "manifest.json").read_bytes())
    expected, refusals = answers(nw.load(saved), rows), []
    for owner, name in list(parts_of(manifest)):
        value = owner.pop(name)
        rewrite(path, lambda old, _: old.update(manifest))
        owner[name] = value
        try:
            model = nw.load(path)
        except ValueError as error:
            refusals.append(f"lacks {name}" in str(error))
        else:
            assert_allclose(answers(model, rows), expected, atol=1e-6, err_msg=name)
    assert refusals
    assert all(refusals)


@pytest.mark.filterwarnings("ignore:.* lie far from all training rows")
def test_a_classifier_of_the_first_format_gives_sets():
    model, rows = nw.load(SAVED / "1" / "autoclassifier.nw"), pd.read_csv(SAVED / "rows.csv")
    sets, chances = model.predict_set(rows, 0.8), model.predict_proba(rows)
    assert sets.any()
    assert chances[sets].min() > chances[~sets].max()


def test_a_model_with_no_fitted_part_is_refused(path):
    rewrite(path, lambda m, _: m["model"]["fitted"].clear())
    with pytest.raises(ValueError, match="lacks components_"):
        nw.load(path)


def test_one_array_cannot_be_read_many_times(path):
    nw.save(nw.Index().add(X), path)
    whole = path.read_bytes()
    rewrite(path, lambda m, _: m["model"]["state"]["parts"].extend(m["model"]["state"]["parts"]))
    with pytest.raises(ValueError, match="more than once"):
        nw.load(path)
    path.write_bytes(whole)
    with zipfile.ZipFile(path, "a") as archive:
        archive.filelist += archive.filelist[:1] * 5
        archive.writestr("note", "")
    with pytest.raises(ValueError, match="overlap"):
        nw.load(path)
