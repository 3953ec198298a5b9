"""Densities whose truth is known, against which estimates can be measured."""

from kde_tasks.known.densities import Known
from kde_tasks.known.draws import Draws
from kde_tasks.known.names import known_density

__all__ = ["Draws", "Known", "known_density"]
