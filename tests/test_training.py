import itertools
import json

import numpy as np
import pytest
from helpers import GRID, base, rmse, wave
from typer.testing import CliRunner

from snapgp import GPRegressor
from snapgp.cli import app
from snapgp.networks.weights import load_network
from snapgp.training import default, loop


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_REPORT_EVERY", 2)

    def run(name, stop=None, command="train"):
        steps = loop.train("default", default.recipe(10), tmp_path / name, command)
        return list(itertools.islice(steps, stop))

    run("whole")
    assert run("broken", stop=5) == [1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match="belongs to `train`"):
        run("broken", command="another")
    assert run("broken", stop=4) == [5, 6, 7, 8]
    assert run("broken") == [9, 10]
    whole, broken = (load_network(tmp_path / name).weights for name in ("whole", "broken"))
    assert all((whole[name] == broken[name]).all() for name in whole)


def test_the_command_trains_weights_that_fit(tmp_path):
    path = tmp_path / "w.safetensors"
    result = CliRunner().invoke(app, ["train", "default", "-o", str(path), "--steps", "20"])
    assert result.exit_code == 0
    assert load_network(path).manifest["command"] == "snapgp train default --steps 20 --seed 0"
    log = [
        json.loads(line) for line in (tmp_path / "w.safetensors.log.jsonl").read_text().splitlines()
    ]
    assert [line["step"] for line in log] == [12, 20]
    gp = GPRegressor(inference=path).fit(*base(np.random.default_rng(0)))
    assert rmse(gp.predict(GRID), wave(GRID)) < 0.12
