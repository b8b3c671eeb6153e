"""The command line. Commands import what they need when they run, so `--help` is quick."""

import atexit
import gc
import sys

import typer

from snapgp.cli.evaluate import evaluate
from snapgp.cli.fit import fit
from snapgp.cli.predict import predict
from snapgp.cli.suggest import suggest
from snapgp.cli.train import train

app = typer.Typer(
    help="Fully Bayesian Gaussian processes in milliseconds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (fit, predict, suggest, train, evaluate):
    app.command()(command)


def main() -> None:
    atexit.register(gc.freeze)  # the collection at exit would add a sixth to a small fit
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (ValueError, OSError, ImportError) as error:
        from snapgp.tables.values import printable

        named = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}." if named else error  # type: ignore[union-attr]
        sys.exit(f"Error: {printable(message)}")
