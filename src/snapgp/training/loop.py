"""The one training loop: seeded, resumable, and the same on the CPU and on CUDA."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from snapgp import __version__, backend
from snapgp.networks.attention import Shapes, Weights
from snapgp.networks.weights import Network, load_network

_REPORT_EVERY = 200  # steps between a line of the log and a checkpoint


class Loss(NamedTuple):
    value: Any  # a scalar tensor
    monitored: dict[str, float]


class Phase(NamedTuple):
    prefix: str  # of the names of the weights that it trains
    steps: int
    learning_rate: float
    loss: Callable[[Weights, np.random.Generator, str], Loss]
    validate: Callable[[Weights, str], dict[str, float]] | None = None


class Recipe(NamedTuple):
    shapes: Shapes
    phases: list[Phase]
    settings: Mapping[str, Any] = {}  # what the forward pass needs to know; goes into the manifest


def train(
    preset: str, recipe: Recipe, output: Path, command: str, seed: int = 0, device: str = "cpu"
) -> Iterator[int]:
    """Write weights to `output` and a log beside them, yielding the number of steps done.

    Each step draws its tasks from its own seed, so a run that resumes from its checkpoint ends
    exactly where an unbroken one does.
    """
    checkpoint, log = Path(f"{output}.checkpoint"), Path(f"{output}.log.jsonl")
    manifest = {"preset": preset, "command": command, "seed": seed, **recipe.settings}
    manifest |= {"snapgp": __version__, "torch": torch.__version__, "device": device}
    manifest |= {"steps": 0, "skipped_steps": 0, "training_seconds": 0.0}
    saved = _initial_weights(recipe.shapes, seed)
    if checkpoint.exists():
        saved, manifest = load_network(checkpoint)
        if manifest["command"] != command:
            raise ValueError(f"{checkpoint} belongs to `{manifest['command']}`; delete it first.")
    else:
        log.write_text("")
    weights = {name: torch.tensor(saved[name], device=device) for name in recipe.shapes}

    first = 0
    for phase in recipe.phases:
        trained = {n: w.requires_grad_() for n, w in weights.items() if n.startswith(phase.prefix)}
        optimisers = _Optimisers(trained, saved)
        monitored: dict[str, list[float]] = defaultdict(list)
        for step in range(max(first, manifest["steps"]), first + phase.steps):
            began = time.perf_counter()
            rate = phase.learning_rate * _one_cycle((step - first + 0.5) / phase.steps)
            values = _step(phase, weights, optimisers, rate, (seed, step), device)
            for name, value in values.items():
                monitored[name].append(value)
            manifest["steps"] = step + 1
            manifest["skipped_steps"] += not values
            manifest["training_seconds"] += time.perf_counter() - began
            if (step + 1) % _REPORT_EVERY == 0 or step + 1 == first + phase.steps:
                _report(log, phase, weights, monitored, manifest)
                Network(_to_numpy(weights | optimisers.state()), manifest).save(checkpoint)
            yield step + 1
        first += phase.steps
    manifest["training_seconds"] = round(manifest["training_seconds"])
    Network(_to_numpy(weights), manifest).save(output)
    checkpoint.unlink()


class _Optimisers:
    """Muon for the matrices inside attention blocks, and Adam for the rest."""

    def __init__(self, weights: dict[str, torch.Tensor], saved: Mapping[str, np.ndarray]) -> None:
        self.weights = weights
        inner = [name for name in weights if name.endswith((".qkv", ".mix", ".up", ".down"))]
        outer = [name for name in weights if name not in inner]
        muon = torch.optim.Muon(
            [weights[name] for name in inner], weight_decay=0.01, adjust_lr_fn="match_rms_adamw"
        )
        adam = torch.optim.Adam([weights[name] for name in outer], betas=(0.9, 0.99), fused=True)
        self.optimisers = [muon, adam]
        for key, value in saved.items():
            name, _, part = key.partition("/")
            if part and name in weights:
                state = (muon if name in inner else adam).state[weights[name]]
                state[part] = torch.tensor(value, device=weights[name].device)

    def step(self, rate: float) -> None:
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()

    def state(self) -> dict[str, torch.Tensor]:
        return {
            f"{name}/{part}": value
            for name, weight in self.weights.items()
            for optimiser in self.optimisers
            for part, value in optimiser.state.get(weight, {}).items()
        }


def _step(
    phase: Phase,
    weights: Weights,
    optimisers: _Optimisers,
    rate: float,
    seeds: tuple[int, int],
    device: str,
) -> dict[str, float]:
    """One update, and what it monitored: nothing if a degenerate task made it skip."""
    rng = np.random.default_rng(seeds)
    torch.manual_seed(int(rng.integers(2**31)))
    for weight in optimisers.weights.values():
        weight.grad = None
    try:
        with backend.blas_threads(0):
            loss = phase.loss(weights, rng, device)
    except (np.linalg.LinAlgError, torch.linalg.LinAlgError):
        return {}
    loss.value.backward()
    norm = float(torch.nn.utils.clip_grad_norm_(optimisers.weights.values(), 1.0, foreach=True))
    if not math.isfinite(norm):
        return {}
    optimisers.step(rate)
    return {**loss.monitored, "gradient_norm": norm}


def _report(
    log: Path,
    phase: Phase,
    weights: Weights,
    monitored: dict[str, list[float]],
    manifest: dict[str, Any],
) -> None:
    line = {"step": manifest["steps"], "seconds": round(manifest["training_seconds"], 1)}
    line |= {name: float(np.mean(values)) for name, values in monitored.items()}
    with torch.no_grad():
        line["weight_norm"] = float(torch.nn.utils.get_total_norm(weights.values()))
        line |= phase.validate(weights, manifest["device"]) if phase.validate else {}
    with log.open("a") as file:
        print(json.dumps(line), file=file)
    monitored.clear()


def _one_cycle(progress: float) -> float:
    return min(progress / 0.03, (1 - progress) / 0.8, 1.0)


def _initial_weights(shapes: Shapes, seed: int) -> dict[str, np.ndarray]:
    """Output layers start near zero, where each network is a sensible classical method."""
    rng = np.random.default_rng(seed)
    weights = {}
    for name, shape in shapes.items():
        scale = shape[0] ** -0.5 if len(shape) == 2 else 0.0
        scale *= 0.02 if name.endswith("output") else 1.0
        weights[name] = (scale * rng.standard_normal(shape)).astype(np.float32)
    return weights


def _to_numpy(tensors: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
