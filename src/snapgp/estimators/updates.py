"""Adding rows to a fit."""

from snapgp.estimators.fits import Fit, fit
from snapgp.inference.options import Options
from snapgp.tables import Sample, Schema


def updated(old: Fit, more: Sample, schema: Schema, options: Options) -> Fit:
    return fit(old.sample.extended(more), schema, options, old)
