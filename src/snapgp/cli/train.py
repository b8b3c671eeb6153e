"""`snapgp train`."""

import inspect
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def train(
    preset: Annotated[str, Argument(help="default, ahgp, ahgp-se-ard, avigp-fv or avigp.")],
    output: Annotated[Path, Option("--output", "-o", help="The safetensors file to write.")],
    steps: Annotated[int | None, Option(min=2, help="Default: as for the shipped weights.")] = None,
    size: Annotated[
        str | None, Option(help="small (default), or published: width 256 and 8 + 8 blocks.")
    ] = None,
    prior: Annotated[
        str | None,
        Option(
            help="lognormal (default for avigp); box, the thesis' regularisation; "
            "or none (default for the others), under which avigp's variances diverge."
        ),
    ] = None,
    broad: Annotated[
        float | None,
        Option(min=0, max=1, help="The share of tasks that are broader than the published ones."),
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    device: Annotated[str, Option(help="cpu or cuda.")] = "cpu",
    threads: Annotated[
        int, Option(min=1, help="The networks are too small to gain from more.")
    ] = 1,
) -> None:
    """Train a network on synthetic tasks. Repeat the command to resume an interrupted run.

    --size, --prior and --broad are for the published networks.
    """
    from rich.console import Console
    from rich.progress import Progress

    from snapgp import backend

    torch = backend.require("torch", "torch")
    from snapgp.training import loop
    from snapgp.training.presets import PRESETS

    if preset not in PRESETS:
        raise ValueError(f"The preset must be one of {list(PRESETS)}, not {preset!r}.")
    if device != "cpu" and not (device.startswith("cuda") and torch.cuda.is_available()):
        raise ValueError(f"The device {device!r} is not available.")
    given = {"steps": steps, "size": size, "prior": prior, "broad": broad}
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() - inspect.signature(PRESETS[preset]).parameters.keys():
        raise ValueError(f"The preset {preset!r} does not take --{name.replace('_', '-')}.")
    recipe = PRESETS[preset](**options)
    flags = "".join(f" --{name.replace('_', '-')} {value}" for name, value in options.items())
    command = f"snapgp train {preset}{flags} --seed {seed}"

    torch.set_num_threads(threads)
    progress = Progress(console=Console(stderr=True))
    with progress:
        bar = progress.add_task(preset, total=sum(phase.steps for phase in recipe.phases))
        for done in loop.train(preset, recipe, output, command, seed, device):
            progress.update(bar, completed=done)
    print(f"Wrote {output}")
