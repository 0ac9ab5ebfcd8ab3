"""Kinds of prior setting whose defaults a fit does not apply, since real data come in any units."""

from typing import Annotated, TypeAlias

from mcsweep.declare.settings import InDataUnits, Positive

Location: TypeAlias = Annotated[float, InDataUnits]
Scale: TypeAlias = Annotated[Positive, InDataUnits]
