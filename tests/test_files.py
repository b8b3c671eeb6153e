import copy
import json
import os
import pickle
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from helpers import GRID, base
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import snapgp
from snapgp import GPRegressor, kernels, priors
from snapgp.storage import container

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def gp():
    return GPRegressor().fit(*base(np.random.default_rng(0)))


def assert_same(first, second, X=GRID):
    np.testing.assert_allclose(first.predict(X, True), second.predict(X, True), atol=1e-12, rtol=0)


def test_load_in_a_new_process(gp, tmp_path):
    expected = gp.predict(GRID, return_std=True)
    gp.save(tmp_path / "m")
    code = (
        "import snapgp, numpy as np; snapgp.load('m').save('again');"
        "np.save('p', snapgp.load('again').predict(np.linspace(0, 1, 201)[:, None], True))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "p.npy"), expected, atol=1e-12, rtol=0)


def test_pickle_deepcopy_joblib_and_clone(gp, tmp_path):
    gp.predict(GRID)
    joblib.dump(gp, tmp_path / "m")
    for other in (pickle.loads(pickle.dumps(gp)), copy.deepcopy(gp), joblib.load(tmp_path / "m")):
        assert_same(gp, other)
    with pytest.raises(NotFittedError):
        clone(gp).predict(GRID)


def mixed_frame():
    steps = np.arange(30)
    frame = pd.DataFrame({"x": np.sin(steps), "same": 7, "site": np.array(list("abc"))[steps % 3]})
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(steps, "D")
    return frame, np.c_[frame.x + steps % 3 + 0.1 * np.cos(steps**2), np.exp(np.sin(steps / 4))]


@pytest.mark.parametrize(
    "options",
    [
        {"inference": "mcmc", "priors": {"noise_sd": priors.HalfNormal(0.3)}},
        {"kernel": kernels.Warped(kernels.SE(np.ones(3)) + kernels.Linear()), "mean": "linear"},
        {"inference": "map", "noise_variance": 0, "random_state": np.int64(3), "missing": "drop"},
        {"kernel": "auto"},
    ],
)
def test_everything_is_kept(options, tmp_path):
    X, Y = mixed_frame()
    gp = GPRegressor(**options).fit(X, Y)
    gp.save(tmp_path / "m")
    loaded = snapgp.load(tmp_path / "m")
    assert_same(gp, loaded, X)
    assert repr(loaded.hyperparameters_) == repr(gp.hyperparameters_)
    assert loaded.diagnostics_ == gp.diagnostics_
    more = X[:2].assign(x=[0.1, 0.2])
    assert_same(gp.update(more, Y[:2]), loaded.update(more, Y[:2]), X)


def test_loading_uses_no_network(gp, tmp_path, monkeypatch):
    gp.save(tmp_path / "m")
    monkeypatch.setattr("snapgp.inference.fitting.shipped", None)
    assert_same(gp, snapgp.load(tmp_path / "m"))


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.snapgp")), ids=lambda path: path.stem)
def test_files_of_every_released_format_open(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    X = mixed_frame()[0][:4].assign(x=0.3)
    np.testing.assert_allclose(answers(snapgp.load(path), X), expected, rtol=1e-6)


def answers(model, X):
    if hasattr(model, "classes_"):
        return model.predict_proba(X)
    if isinstance(model, dict):
        return [answers(each, X) for each in model.values()]
    return model.predict(X[list(model.feature_names_in_)], return_std=True)


@dataclass(repr=False)
class Cauchy(kernels.Kernel):
    lengthscale: kernels.Value = None
    signal_variance: kernels.Value = None

    def matrix(self, theta, A, B):
        lengthscale, variance = self.unpack(theta)
        return variance / (1 + kernels.squared_distances(A / lengthscale, B / lengthscale))


def trend(X):
    return 2 * X[:, 0]


def test_a_users_own_code_is_passed_back(tmp_path):
    gp = GPRegressor(Cauchy() + kernels.Linear(), mean=trend).fit(*base(np.random.default_rng(0)))
    gp.save(tmp_path / "m")
    with pytest.raises(ValueError, match=r"custom=\[Cauchy\]"):
        snapgp.load(tmp_path / "m")
    assert_same(gp, snapgp.load(tmp_path / "m", custom=[Cauchy, trend]))


def test_a_newer_format_is_named(gp, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", 99)
        gp.save(tmp_path / "m")
    with pytest.raises(ValueError, match="format version 99"):
        snapgp.load(tmp_path / "m")


def test_damage_is_noticed(gp, tmp_path):
    path = tmp_path / "m"
    gp.save(path)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    foreign = safetensors.numpy.save({"w": np.ones(2)})
    for content in (b"", whole[:-1], whole[:-1] + b"?", pickle.dumps(gp), foreign):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            snapgp.load(path)
    for position in rng.integers(len(whole), size=200):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        try:
            loaded = snapgp.load(path)
        except ValueError as error:
            assert "damaged" in str(error) or "format version" in str(error)
        else:
            assert_same(gp, loaded)


def test_a_failed_save_leaves_the_old_file_whole(gp, tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError("No space left")

    (tmp_path / "m").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        gp.save(tmp_path / "m")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def mutated(node, rng):
    """With one leaf or branch, chosen at random, replaced or removed."""
    if isinstance(node, dict | list) and node and rng.random() < 0.93:
        key = rng.choice(list(node)) if isinstance(node, dict) else rng.integers(len(node))
        if rng.random() < 0.02:
            del node[key]
        else:
            node[key] = mutated(node[key], rng)
        return node
    others = [
        None,
        -1,
        0,
        2,
        1e308,
        10**9,
        True,
        "",
        "auto",
        [],
        {},
        {"array": "0"},
        {"array": "3"},
    ]
    return others[rng.integers(len(others))]


@pytest.mark.parametrize("path", sorted(SAVED.glob("v2*.snapgp")), ids=lambda path: path.stem)
def test_any_content_gives_a_model_or_a_clear_error(path, tmp_path):
    """The checksum is kept right, as if another program had written the file."""
    with safetensors.safe_open(path, framework="numpy") as file:
        metadata, whole = file.metadata(), safetensors.numpy.load_file(path)
    rng, refused = np.random.default_rng(0), 0
    for _ in range(int(os.environ.get("FUZZ_CASES", 60))):
        text, arrays = metadata["content"], dict(whole)
        if rng.random() < 0.7:
            text = json.dumps(mutated(json.loads(text), rng))
        else:
            array = arrays[key := rng.choice(sorted(arrays))]
            changes = [np.ravel(array)[1:], array[None], array * np.nan, 0 * array, array > 0]
            arrays[key] = np.ascontiguousarray(changes[rng.integers(len(changes))])
        changed = metadata | {"content": text, "sha256": container._checksum(text, arrays)}
        safetensors.numpy.save_file(arrays, tmp_path / "m", changed)
        try:
            snapgp.load(tmp_path / "m")
        except ValueError as error:
            refused += 1
            assert re.search("damaged|needs .* GB|your own", str(error))
    assert refused > 10
