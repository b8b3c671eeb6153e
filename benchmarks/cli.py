"""The command line: starting up, a small fit from end to end, and reading large files."""

import argparse
import compileall
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import cpu_timed, show

import snapgp
from snapgp.cli import dataset
from snapgp.cli.options import Style
from snapgp.cli.tables import Table

SNAPGP = [sys.executable, "-c", "from snapgp.cli import main; main()"]
SCRIPT = """
import sys, joblib, pandas
from sklearn.gaussian_process import GaussianProcessRegressor, kernels as k
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
X = pandas.read_csv("small.csv"); y = X.pop("y")
kernel = k.ConstantKernel() * k.Matern([1.0] * X.shape[1], nu=2.5) + k.WhiteKernel()
gp = make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True))
joblib.dump(gp.fit(X, y), "peer.joblib")
"""


def table(rows, width):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(0, 10, (rows, width))).add_prefix("x")
    return frame.assign(y=np.sin(frame.x0) + 0.1 * frame.x1 + rng.normal(0, 0.1, rows)).round(4)


def process_seconds(command, folder):
    """The CPU and wall time of a new process."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), time.perf_counter() - start


def commands(folder, repeats):
    compileall.compile_dir(Path(snapgp.__file__).parent, quiet=1)  # as pip does
    table(100, 5).to_csv(folder / "small.csv", index=False)
    (folder / "space.toml").write_text("".join(f"x{i} = [0, 10]\n" for i in range(5)))
    ours = {
        "--help": "--help",
        "fit, 100 rows": "fit small.csv --target y -o model",
        "predict, 100 rows": "predict model small.csv",
        "suggest, 100 runs": "suggest small.csv --space space.toml --target y",
        "fit with a report": "fit small.csv --target y --report report.html",
    }
    runs = {name: SNAPGP + line.split() for name, line in ours.items()}
    runs["import botorch"] = [sys.executable, "-c", "import botorch"]
    runs["pandas and scikit-learn, fit"] = [sys.executable, "-c", SCRIPT]
    times = [[process_seconds(run, folder) for run in runs.values()] for _ in range(repeats)]
    show("Seconds", pd.DataFrame(np.median(times, axis=0), list(runs), ["CPU", "wall"]))


def reading(folder, rows):
    """Ours finds the layout, checks every cell and returns the columns to model."""
    numbers = table(rows, 9)
    dated = table(rows, 2).assign(site=np.resize(["north", "south", "east"], rows))
    dated["when"] = pd.date_range("2020-01-01", periods=rows, freq="min")
    european = {"sep": ";", "decimal": ","}
    cases = {
        "numbers.csv": (numbers, "csv", {}, {}),
        "decimal-commas.csv": (numbers, "csv", european, european),
        "dates-and-labels.csv": (dated, "csv", {}, {"parse_dates": ["when"]}),
        "numbers.parquet": (numbers, "parquet", {}, {}),
        "numbers.xlsx": (numbers[: rows // 25], "excel", {}, {"engine": "calamine"}),
    }
    results = {}
    for name, (frame, kind, writing, told) in cases.items():
        getattr(frame, f"to_{kind}")(path := folder / name, index=False, **writing)

        def ours(path=path):
            return dataset.choose(Table.read(path, Style(), ["y"]), dataset.Request("y"))

        def peer(path=path, kind=kind, told=told):
            return getattr(pd, f"read_{kind}")(path, **told)

        np.testing.assert_allclose(ours().y, peer().y)
        a, b = (min(cpu_timed(call)[1] for _ in range(2)) for call in (ours, peer))
        results[name] = len(frame), path.stat().st_size / 1e6, a, b, b / a
    columns = ["rows", "MB", "snapgp", "pandas", "times faster"]
    show("CPU seconds to read", pd.DataFrame(results.values(), list(results), columns))


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--only", choices=["commands", "reading"])
    arguments.add_argument("--repeats", type=int, default=5)
    arguments.add_argument("--rows", type=int, default=500_000)
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.only != "reading":
            commands(Path(scratch), options.repeats)
        if options.only != "commands":
            reading(Path(scratch), options.rows)
