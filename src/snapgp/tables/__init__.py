"""Users' arrays, lists and data frames, checked and turned into numbers."""

from snapgp.tables.checks import samples_of
from snapgp.tables.sample import Sample
from snapgp.tables.schema import Column, Schema
from snapgp.tables.values import BadValueError

__all__ = ["BadValueError", "Column", "Sample", "Schema", "samples_of"]
