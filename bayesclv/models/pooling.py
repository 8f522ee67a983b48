"""Cohorts with parameters of their own, unrelated or drawn from one hierarchy."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesclv.data.rows import Rows
from bayesclv.forecast.chance import stream
from bayesclv.models.draws import Draws
from bayesclv.models.priors import Graph, Prior
from bayesclv.models.traits import Pair, Trait
from bayesclv.special.arrays import Array

POOLINGS = ("partial", "complete", "none")
MOST_COHORTS = 500
POPULATION = "_population"


@dataclass(frozen=True)
class Cohorts:
    """The cohorts of a fit, in order.

    Attributes:
        column: The table's column of labels.
        labels: Those seen in the fit.
        pooling: "partial" or "none".
        aspects: What differs between partly pooled cohorts: a trait's "location", and perhaps its "polarisation".
    """

    column: str
    labels: Sequence[int | str]
    pooling: str
    aspects: Sequence[str]

    def codes(self, labels: Sequence[int | str]) -> np.ndarray:
        """A seen cohort's position, or for an unseen one a negative number made from its label."""
        seen = {str(label): position for position, label in enumerate(self.labels)}
        if self.pooling == "none" and (unseen := [label for label in labels if str(label) not in seen]):
            raise ValueError(
                f"Cohort {unseen[0]!r} was not in the fit. Only pooling='partial' forecasts an unseen cohort."
            )
        return np.array([seen.get(str(label), -1 - zlib.crc32(str(label).encode())) for label in labels], np.int64)

    def encode(self, rows: Rows) -> np.ndarray:
        positions, labels = rows.labels(self.column)
        return self.codes(labels)[positions]

    def declare(self, graph: Graph, trait: Trait, scale: Array, information: dict[str, np.ndarray]) -> Pair:
        """A trait's parameters in each cohort. `information` is roughly how precisely each one's data fix each aspect."""
        graph.model.add_coord("cohort", list(self.labels))
        by_cohort = graph.within(dims="cohort")
        if self.pooling == "none":
            pair = trait.declare(by_cohort, scale)
        else:
            population = graph.within(suffix=POPULATION)
            first, second = trait.declare(population, scale)
            centre = population.report(trait.first, first), population.report(trait.second, second)
            effects = [
                _declare_effects(graph, f"{trait.name}_{aspect}", information[aspect]) for aspect in self.aspects
            ]
            pair = pt.broadcast_arrays(*trait.shifted(centre, *effects))
        return by_cohort.report(trait.first, pair[0]), by_cohort.report(trait.second, pair[1])

    def evaluate(self, trait: Trait, posterior: Draws, draws: np.ndarray, codes: np.ndarray, seed: int) -> Pair:
        """A trait's parameters over (draw, code). An unseen cohort is a new draw from the hierarchy."""
        pair = tuple(posterior.at(name, draws)[:, np.maximum(codes, 0)] for name in (trait.first, trait.second))
        for column in np.flatnonzero(codes < 0):
            effects = []
            for aspect in self.aspects:
                normals = stream(seed, trait.name, aspect, codes[column]).normal(size=(draws.max() + 1, 1))
                effects.append(posterior.at(f"{trait.name}_{aspect}_sd", draws) * normals[draws])
            centre = posterior.at(trait.first + POPULATION, draws), posterior.at(trait.second + POPULATION, draws)
            pair[0][:, [column]], pair[1][:, [column]] = trait.shifted(centre, *effects)
        return pair[0], pair[1]


def _declare_effects(graph: Graph, name: str, information: np.ndarray) -> Any:
    sd = graph.parameter(f"{name}_sd", Prior("HalfNormal", sigma=0.7))
    return normal_effects(graph, f"{name}_offsets", sd, information, "cohort")


def normal_effects(graph: Graph, name: str, sd: Any, information: np.ndarray, dims: str) -> Any:
    """Effects that are Normal(0, sd), each sampled in units of its own posterior width.

    That is the non-centred form where data say little and the centred form where they say much, so neither has a funnel.
    """
    stretch = pt.sqrt(1 + sd**2 * graph.data(f"{name}_information", np.asarray(information, float)))
    with graph.model:
        return pm.Normal(name, 0, stretch, dims=dims) * sd / stretch
