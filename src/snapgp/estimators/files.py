"""Model files: safetensors arrays, with a JSON description and a checksum in the metadata.

A file holds the training rows and every draw, but no factorisation and no network, so it is small
and its predictions do not change when the shipped weights do.
"""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from snapgp import __version__, backend
from snapgp.estimators import codec
from snapgp.estimators.fits import Fit
from snapgp.gp import Component, Mixture
from snapgp.inference.options import Options
from snapgp.tables import Sample, Schema

FORMAT_VERSION = 1


class Saved(NamedTuple):
    options: Options
    schema: Schema
    fits: list[Fit]


def write(path: str | os.PathLike[str], saved: Saved) -> None:
    arrays: dict[str, np.ndarray] = {}
    content = {**saved._asdict(), "fits": [_describe(fit) for fit in saved.fits]}
    model = json.dumps(codec.encode(content, arrays))
    metadata = {
        "format": "snapgp",
        "format_version": str(FORMAT_VERSION),
        "written_by": __version__,
        "model": model,
        "sha256": _checksum(model, arrays),
    }
    backend.write_atomically(path, safetensors.numpy.save(arrays, metadata))


def read(path: str | os.PathLike[str], custom: Sequence[Any]) -> Saved:
    damaged = ValueError(f"{path} is damaged, or is not a snapgp model file.")
    os.close(os.open(path, os.O_RDONLY))  # for the usual error if it is absent or unreadable
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        version = int(metadata["format_version"])
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise damaged from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than the version {FORMAT_VERSION} that "
            f"snapgp {__version__} reads. Upgrade snapgp."
        )
    if metadata.get("sha256") != _checksum(metadata.get("model", ""), arrays):
        raise damaged
    try:
        content = codec.decode(json.loads(metadata["model"]), arrays, custom)
        fits = [_restore(content["schema"], **fit) for fit in content["fits"]]
        return Saved(content["options"], content["schema"], fits)
    except (codec.MissingClassError, backend.TooLargeError):
        raise
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise damaged from error


def _describe(fit: Fit) -> dict[str, Any]:
    components = []
    for c in fit.mixture.components:
        thetas = {"mode": c.mode, "draws": c.draws, "chains": c.chains}
        full = {name: c.model.space.expand(t) for name, t in thetas.items() if t is not None}
        components.append({"setup": c.setup, "weight": c.weight, "shifts": c.shifts, **full})
    parts = {"sample": fit.sample, "diagnostics": fit.diagnostics, "copies": fit.copies}
    return {**parts, "components": components}


def _restore(schema: Schema, sample: Sample, diagnostics: Any, copies: Any, components: Any) -> Fit:
    modelled, restored = sample.distinct(copies), []
    for saved in components:
        model = saved["setup"].model(modelled, schema.columns)
        model.solver.check_size(len(modelled.y), model.kernel, len(saved["draws"]))
        mode, draws = model.space.restore(saved["mode"]), model.space.restore(saved["draws"])
        chains = model.space.restore(saved["chains"]) if "chains" in saved else None
        with backend.blas_threads(len(modelled.y)):
            if (shifts := saved["shifts"]) is None:
                posteriors, _ = model.condition(draws)
            else:
                posteriors, _ = model.condition(draws - shifts[:, None] * model.space.scales)
                posteriors = model.rescale(posteriors, shifts)
        parts = (saved["setup"], model, mode, draws, posteriors, saved["weight"], chains, shifts)
        restored.append(Component(*parts))
    return Fit(sample, Mixture(restored), diagnostics, copies)


def _checksum(model: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(model.encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype} {arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
