"""The command line. Commands import what they need when they run, so `--help` is quick."""

import sys

import typer

from snapgp.cli.evaluate import evaluate
from snapgp.cli.models import fit, predict
from snapgp.cli.train import train

app = typer.Typer(
    help="Fully Bayesian Gaussian processes in milliseconds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (fit, predict, train, evaluate):
    app.command()(command)


def main() -> None:
    try:
        app()
    except (ValueError, OSError, ImportError) as error:
        sys.exit(f"Error: {error}")
