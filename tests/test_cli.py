import base64
import io
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import snapgp
from snapgp.cli import main

ROOT = Path(__file__).parent.parent


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Runs a command in an empty folder; returns its output, or its error message."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["snapgp", *shlex.split(command, comments=True)])
        with pytest.raises(SystemExit) as exit_:
            main()
        printed, run.messages = capsys.readouterr()
        run.failed = bool(exit_.value.code)
        assert not (run.failed and printed)
        return exit_.value.code or printed

    run.json = lambda command: json.loads(run(f"{command} --json"))
    run.csv = lambda command: pd.read_csv(io.StringIO(run(command)))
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
    assert re.search(r"%.*when \(dates\)\n.*dose\n.* 0% .*site", run("fit d.csv --target y -o m"))
    frame[["site", "dose", "when"]].rename(columns=str.upper).to_csv("new.csv", index=False)
    printed = run.csv("predict m new.csv")
    gp = snapgp.GPRegressor("auto").fit(frame.drop(columns="y"), frame.y)
    assert list(printed) == ["SITE", "DOSE", "WHEN", "mean", "std", "lower", "upper", "outside"]
    np.testing.assert_allclose(printed[["mean", "std"]].T, gp.predict(frame, True), atol=1e-9)
    np.testing.assert_allclose(
        printed[["lower", "upper"]], gp.predict_quantiles(frame, [0.025, 0.975])
    )
    np.testing.assert_allclose(snapgp.load("m").predict(frame), printed["mean"])
    assert set(printed.SITE) == {"'=A1", "b"}
    assert printed.outside.isna().all()
    assert (run.csv("predict m new.csv --no-include-noise")["std"] < printed["std"]).all()

    assert run("predict m new.csv -o out.csv") == ""
    np.testing.assert_array_equal(run.csv("predict m out.csv").predicted_mean, printed["mean"])


def test_the_summary_finds_the_noise_and_the_columns(run, frame):
    summary = run.json("fit d.csv --target y -o m")
    assert (summary["task"], summary["rows"]) == ("regression", 40)
    assert 0.03 < summary["noise_sd"] < 0.07 and summary["noise_sd"] < summary["loo_rmse"] < 0.1
    assert summary["loo_coverage_95"] > 0.85
    assert list(summary["relevance"]) == ["when", "dose", "site"]
    assert list(run.json("fit d.csv --target 4 --inputs 2,site")["kinds"]) == ["dose", "site"]
    assert "little better" in run("fit d.csv --target y --ignore when --ignore dose")


def test_rows_keep_their_order_and_strange_ones_are_flagged(run, frame):
    run("fit d.csv --target y -o m --kernel se")
    rows = ["a;0,5;20.03.2024;b", "b;7;20.03.2031;b", "c;?;20.03.2024;b", "d;0,5;20.03.2024;z"]
    Path("new.csv").write_text("\n".join(["id;dose;when;site", *rows]))
    printed = run.csv("predict m new.csv")
    assert list(printed.id) == list("abcd")
    assert list(printed.outside.fillna("")) == ["", "when; dose", "", "site"]
    assert list(printed["mean"].isna()) == [False, False, True, False]
    assert "No prediction for line 4" in run.messages and "lines 3 and 5" in run.messages
    Path("new.csv").write_text("dose,when,site\n1,45000,b\n")
    assert "line 2, column 'when': Expected a date" in run("predict m new.csv")


@pytest.mark.parametrize("labels", [["hi", "lo"], [1, 0], ["a", "b", "c"]])
def test_text_or_two_values_are_classified(run, labels):
    x = np.linspace(0, 0.99, 36)
    y = np.array(labels)[(x * len(labels)).astype(int)]
    pd.DataFrame({"x": x, "y": y}).to_csv("d.csv", index=False)
    summary = run.json("fit d.csv --target y -o m")
    assert summary["task"] == "classification" and summary["loo_accuracy"] > 0.85
    printed = run.csv("predict m d.csv")
    assert (printed["class"] == y).mean() > 0.9
    assert printed[f"probability_{labels[0]}"][3] > 0.8
    np.testing.assert_allclose(printed.filter(like="probability_").sum(axis=1), 1)
    if labels == [1, 0]:
        assert run.json("fit d.csv --target y --likelihood gaussian")["task"] == "regression"


def test_options_reach_the_model(run):
    rng = np.random.default_rng(0)
    x, sd = rng.random(40), np.tile([0.02, 1], 20)
    y, count = np.sin(6 * x) + sd * rng.standard_normal(40), rng.poisson(1 + 9 * x)
    pd.DataFrame({"x": x, "sd": sd, "y": y, "count": count}).to_csv("d.csv", index=False)
    run("fit d.csv --target y --error sd --ignore count --kernel se -o m")
    known = snapgp.GPRegressor("se").fit(x[:, None], y, noise_variance=sd**2)
    np.testing.assert_allclose(run.csv("predict m d.csv")["mean"], known.predict(x[:, None]), 1e-6)
    summary = run.json("fit d.csv --target count --inputs x --likelihood poisson --solver dense")
    assert (summary["likelihood"], summary["solver"]) == ("Poisson", "dense")
    assert "line 2, column 'y'" in run("fit d.csv --target y --likelihood poisson")
    assert "solver must be" in run("fit d.csv --target y --solver fastest")
    for inference in ("fixed", "avigp"):
        assert run.json(f"fit d.csv --target y --inputs x --inference {inference}")["rows"] == 40
    Path("d.csv").write_text("x,y\n2,1\n\n1,2\n2,3\n")
    assert "lines 2 and 5 have the same" in run("fit d.csv --target y --noise-variance 0")


def test_wild_rows_are_discounted_and_named_by_line(run):
    rng = np.random.default_rng(0)
    x = rng.random(40)
    y = np.sin(6 * x) + 0.1 * rng.standard_normal(40)
    y[[3, 17]] += [15, -20]
    Path("d.csv").write_text("# title\nx,y\n?,1\n" + "".join(map("{},{}\n".format, x, y)))
    summary = run.json("fit d.csv --target y -o m")
    assert (summary["likelihood"], summary["outlier_lines"]) == ("StudentT", [7, 21])
    assert summary["loo_rmse"] < 0.15
    errors = run.csv("predict m d.csv")["mean"][1:] - np.sin(6 * x)
    assert np.mean(errors**2) ** 0.5 < 0.15
    plain = run.json("fit d.csv --target y --likelihood gaussian -o m")
    assert (plain["likelihood"], plain["outlier_lines"]) == ("Gaussian", [7, 21])
    assert plain["loo_rmse"] > 1


def test_groups_share_one_file(run, frame):
    frame.loc[frame.site == "b", "y"] += 100
    frame.to_csv("d.csv", index=False)
    summary = run.json("fit d.csv --target y --group site --kernel se -o m")
    assert {g: s["rows"] for g, s in summary["groups"].items()} == dict(frame.site.value_counts())
    np.testing.assert_allclose(run.csv("predict m d.csv")["mean"], frame.y, atol=0.2)
    own = frame[frame.site == "b"]
    alone = snapgp.GPRegressor("se").fit(own[["when", "dose"]], own.y)
    np.testing.assert_allclose(snapgp.load("m")["b"].predict(own), alone.predict(own))
    frame.assign(site="c").to_csv("new.csv", index=False)
    assert "line 2, column 'site': There is no model for 'c'" in run("predict m new.csv")


def test_files_without_names_are_matched_by_position(run):
    X = np.random.default_rng(0).random((20, 2))
    y = X[:, 0] + 2 * X[:, 1] ** 2
    np.savetxt("all.txt", np.c_[y, X])
    np.savetxt("inputs.txt", X)
    np.savetxt("wider.txt", np.c_[X, X])
    run("fit all.txt --target 1 -o m --kernel se")
    snapgp.GPRegressor("se").fit(X, y).save("python")
    for command in ("m all.txt", "m inputs.txt", "python inputs.txt"):
        np.testing.assert_allclose(run.csv(f"predict {command}")["mean"], y, atol=0.01)
    assert "no column" in run("predict m wider.txt")
    assert "needs exactly those" in run("predict python all.txt")


def test_a_lone_column_may_hold_spaces_and_commas(run, frame):
    run("fit d.csv --target y --inputs when -o m --kernel se")
    frame.when.dt.strftime("%b %d, %Y %H:%M").to_string("new.csv", index=False)
    Path("new.csv").write_text("when\n" + Path("new.csv").read_text())
    assert run.csv("predict m new.csv")["mean"].equals(run.csv("predict m d.csv")["mean"])


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/saved/v1-*.snapgp")), ids=lambda p: p.stem)
def test_old_model_files_predict(run, path):
    gp = snapgp.load(path)
    if len(gp._fits) > 1:
        assert "several outputs" in run(f"predict '{path}' new.csv")
        return
    columns = zip(gp._schema.columns, gp._fits[0].sample.X[:5].T, strict=True)
    rows = pd.DataFrame({column.name: column.decode(x) for column, x in columns})
    rows.to_csv("new.csv", index=False)
    np.testing.assert_allclose(
        run.csv(f"predict '{path}' new.csv --header 1")["mean"], gp.predict(rows)
    )


def test_names_and_labels_stay_text(run):
    names = ["[red]a[/red] $x^$", "<script>alert(1)</script>", "=cmd()\x1b[2J"]
    x = np.linspace(0, 1, 24)
    labels = np.where(x > 0.5, "@SUM(A1)", "_$\\bad$ <b>\x1b]0;é温")
    pd.DataFrame(dict(zip(names, [x, np.tile(["+1+1", "&"], 12), labels], strict=True))).to_csv(
        "d.csv", index=False
    )
    printed = run("fit d.csv --target 3 -o m --report r.html --kernel se")
    table, page = run("predict m d.csv"), Path("r.html").read_text(encoding="utf-8")
    images = [base64.b64decode(data) for data in re.findall(r'base64,([^"]+)', page)]
    drawn = " ".join(text for svg in images for text in ElementTree.fromstring(svg).itertext())
    for text in (printed, drawn):
        assert names[0] in text and names[1] in text and "_$\\bad$ <b>" in text
    assert "&lt;script&gt;" in page and "<script" not in page
    assert not re.search(r"""(src|href|srcset)="(?!data:|#)""", page)
    assert "\x1b" not in printed + table + page + drawn + run("fit d.csv --target '\x1b'")
    cells = pd.read_csv(io.StringIO(table), header=None, dtype=str).to_numpy().ravel()
    assert not [cell for cell in cells if str(cell).startswith(("=", "+", "@"))]


def test_a_failed_run_leaves_the_outputs_whole(run, frame):
    Path("bad.csv").write_text("x,y\n1,2\n\n2,\n3,1\n")
    for name in ("m", "r.html"):
        Path(name).write_text("old")
    assert "bad.csv, line 4, column 'y'" in run("fit bad.csv --target y -o m --report r.html")
    assert "folder" in run("fit d.csv --target y -o m --report absent/r.html")
    assert "overwrite" in run("fit d.csv --target y -o m --report m")
    assert "overwrite" in run("fit d.csv --target y -o d.csv")
    assert "not a snapgp model" in run("predict d.csv d.csv -o m")
    assert "absent: No such file" in run("predict absent d.csv")
    assert Path("m").read_text() == Path("r.html").read_text() == "old"


def test_suggestions_find_the_optimum(run):
    Path("s.toml").write_text("x = [0, 10]\nn = { low = 1, high = 9, step = 2 }\nk = ['+', 'b']\n")
    Path("runs.csv").write_text("x,n,k,y\n")
    for _ in range(5):
        asked = run.csv("suggest runs.csv --space s.toml --target y --maximize -n 4")
        asked["y"] = (asked.k == "b") - (asked.x - 3) ** 2 - 0.1 * (asked.n - 5) ** 2
        asked.to_csv("runs.csv", mode="a", header=False, index=False)
    runs = pd.read_csv("runs.csv")
    assert runs.x.between(0, 10).all() and set(runs.n) <= {1, 3, 5, 7, 9}
    assert runs.y.max() > 0.8
    assert abs(run.csv("suggest runs.csv --space s.toml --target y").x[0] - 3) > 2


def test_suggestions_avoid_runs_that_are_under_way_or_failed(run):
    Path("s.toml").write_text("x = [1, 2, 3, 4]")
    Path("runs.csv").write_text("x,y\n1,failed\n2,\n4,0.5\n")
    assert run("suggest runs.csv --space s.toml --target y") == "x\n3\n"
    assert "under way: line 3" in run.messages and "failed: line 2" in run.messages
    Path("runs.csv").write_text("x,y\n1,1\n7,2\n")
    assert "line 3, column 'x': 7.0 is not among" in run(
        "suggest runs.csv --space s.toml --target y"
    )


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("x = [5, 1]", "setting 'x': .* low <= high"),
        ("x = { low = 0, hihg = 1 }", "setting 'x': Expected a range"),
        ("x = ['0', '1']", "without quotes"),
        ("x = [0, inf]", "setting 'x'"),
        ("x = [0, 1", "not valid TOML"),
        ("z = [0, 1]", "no column 'z'"),
        ("y = [0, 1]", "is the result"),
        ("", "no setting"),
    ],
)
def test_bad_spaces(run, space, message):
    Path("s.toml").write_text(space)
    Path("runs.csv").write_text("x,y\n1,1\n")
    assert re.search(message, run("suggest runs.csv --space s.toml --target y"))


def test_heavy_libraries_stay_unloaded(frame, tmp_path):
    script = """
import sys
from snapgp.cli import app
assert "numpy" not in sys.modules
for command in "fit d.csv --target y -o m", "predict m d.csv":
    app(command.split(), standalone_mode=False)
assert not {"sklearn", "pandas", "matplotlib", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)


def test_the_manuals_commands_run(run):
    shutil.copytree(ROOT / "examples", "examples")
    commands = re.findall(r"^snapgp (.*)", (ROOT / "docs" / "cli.md").read_text(), re.MULTILINE)
    assert commands
    for command in commands:
        assert run(command) is not None and not run.failed, command
