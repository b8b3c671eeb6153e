"""Runs the examples of docs/deep.md and draws their figures in docs/images."""

import contextlib
import re
import tempfile
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import torch

from snapgp import GPRegressor

DOCS = Path(__file__).resolve().parent.parent / "docs"


@contextlib.contextmanager
def figure(name, columns, height=2.4, **options):
    canvas, axes = plt.subplots(1, columns, figsize=(9, height), layout="constrained", **options)
    yield axes
    canvas.savefig(DOCS / "images" / f"deep-{name}.png", dpi=80)


def band(ax, title, model, X, y, output=...):
    grid = np.linspace(0, 1, 400)[:, None]
    lower, middle, upper = model.predict_quantiles(grid, [0.025, 0.5, 0.975])[:, :, output].T
    ax.fill_between(grid[:, 0], lower, upper, alpha=0.3, linewidth=0)
    ax.plot(grid, middle)
    ax.plot(X, y, "k.", markersize=3)
    ax.set_title(title)


def draw(e):
    with figure("step", 3, sharey=True) as axes:
        models = {"Shallow GP": GPRegressor().fit(e.X, e.y), "Deep GP": e.layered}
        for ax, (title, model) in zip(
            axes, (models | {"Deep kernel": e.warped}).items(), strict=True
        ):
            band(ax, title, model, e.X, e.y)
    with figure("forecast", 2, sharey=True) as axes:
        band(axes[0], "Matérn", GPRegressor().fit(e.t[:90], e.sales[:90]), e.t, e.sales)
        band(axes[1], "Neural kernel network", e.seasonal, e.t, e.sales)
        for ax in axes:
            ax.axvline(e.t[89, 0], color="grey", linestyle=":")
    with figure("strokes", 8, height=1.5) as axes:
        for ax, image in zip(axes, e.images[40:], strict=False):
            ax.imshow(image, cmap="Greys")
            chance = e.strokes.predict_proba(image.reshape(1, -1))[0, 1]
            ax.set(title=f"P(\\) = {chance:.2f}", xticks=[], yticks=[])
    with figure("network", 2, sharey=True) as axes:
        band(axes[0], "Output 1", e.network, e.x, e.Y[:, 0], 0)
        band(axes[1], "Output 2, with a gap", e.network, e.x, e.Y[:, 1], 1)
        axes[1].plot(e.x, e.correlation, "--", label="correlation with output 1")
        axes[1].set_ylim(-1.3, 1.8)
        axes[1].legend(loc="upper right")
    with figure("gplvm", 3) as axes:
        axes[0].scatter(e.curve[:, 3], e.curve[:, 5], 8, e.angle)
        axes[0].set(xlabel="column 3", ylabel="column 5")
        axes[1].scatter(e.angle, e.lvm.embedding_[:, 0], 8, e.angle)
        axes[1].set(xlabel="true angle", ylabel="first latent dimension")
        axes[2].bar(["1", "2", "3"], e.lvm.relevance_)
        axes[2].set(xlabel="latent dimension", ylabel="relevance")


if __name__ == "__main__":
    names = {}
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for block in re.findall(r"```python\n(.*?)```", (DOCS / "deep.md").read_text(), re.DOTALL):
            exec(block, names)
    draw(SimpleNamespace(**names))
