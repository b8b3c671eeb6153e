import io
import json
import sys

import numpy as np
import pandas as pd
import pytest

import snapgp
from snapgp.cli import main


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Runs a command in an empty folder; returns its output, or its error message."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["snapgp", *command.split()])
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code or capsys.readouterr().out

    return run


@pytest.fixture
def frame(tmp_path):
    rng = np.random.default_rng(0)
    hours = rng.integers(1000, size=40)
    frame = pd.DataFrame({"when": pd.Timestamp("2024-03-01") + pd.to_timedelta(hours, "h")})
    frame["dose"], frame["site"] = rng.random(40).round(3), rng.choice(["=A1", "b"], 40)
    frame["y"] = (np.sin(hours / 200) + frame.dose + 0.05 * rng.standard_normal(40)).round(3)
    frame.to_csv(tmp_path / "d.csv", index=False)
    return frame


def test_fit_then_predict_matches_the_library(run, frame):
    assert "lengthscale[dose]" in run("fit d.csv --target y -o m")
    frame[["site", "dose", "when"]].to_csv("new.csv", index=False)
    printed = pd.read_csv(io.StringIO(run("predict m new.csv")))
    gp = snapgp.GPRegressor().fit(frame.drop(columns="y"), frame.y)
    assert list(printed) == ["site", "dose", "when", "mean", "std", "lower", "upper"]
    np.testing.assert_allclose(printed[["mean", "std"]].T, gp.predict(frame, True), atol=1e-9)
    np.testing.assert_allclose(
        printed[["lower", "upper"]], gp.predict_quantiles(frame, [0.025, 0.975])
    )
    assert set(printed.site) == {"'=A1", "b"}
    function = pd.read_csv(io.StringIO(run("predict m new.csv --no-include-noise")))
    assert (function["std"] < printed["std"]).all()


def test_json_summary(run, frame):
    summary = json.loads(run("fit d.csv --target y -o m --json"))
    assert summary["rows"] == 40
    assert summary["loo_rmse"] < 0.1


@pytest.mark.parametrize("separator", [" , ", ";", "\t"])
def test_a_file_saved_on_windows_reads_the_same(run, frame, tmp_path, separator):
    text = (tmp_path / "d.csv").read_text().replace("\n", ",\r\n,,,,\r\n").replace(",", separator)
    (tmp_path / "w.csv").write_text(text, encoding="utf-8-sig", newline="")
    clean, saved = (json.loads(run(f"fit {n}.csv --target Y -o m --json")) for n in "dw")
    assert clean["hyperparameters"] == saved["hyperparameters"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n\n2,\n3,1\n", "line 4, column 'y': A missing value"),
        ("x,y\n1,2\ninf,3\n", "line 3, column 'x': An infinite value"),
        ("x,y\n1,2\n2,3\noops,1\n", "line 4, column 'x': 'oops' is not a number"),
        ("x,y\n2024-01-01,2\n2024-13-01,3\n", "line 3, column 'x': '2024-13-01' is not a date"),
        ("x,y\n1,2\n2,3,4\n", "line 3: 3 values"),
        ('x,y\n"1,5",2\n"1,5",3\n', "'1,5'"),
        ("Title,\nx,y\n1,2\n", "must be the header"),
        ("x,y\noslo,1\noslo,2\nOslo,3\n", "line 4, column 'x': 'Oslo' looks like 'oslo'"),
        ("x,x,y\n1,2,3\n", "more than one column 'x'"),
        ("x,y\n", "at least one row"),
    ],
)
def test_errors_name_the_place_and_keep_the_old_model(run, tmp_path, text, message):
    (tmp_path / "d.csv").write_text(text)
    (tmp_path / "m").write_text("old")
    assert message in run("fit d.csv --target y -o m")
    assert (tmp_path / "m").read_text() == "old"


def test_the_data_cannot_be_overwritten(run, frame):
    assert "overwrite" in run("fit d.csv --target y -o d.csv")
    assert "not a snapgp model" in run("predict d.csv d.csv")
    assert "No such file" in run("predict absent d.csv")
