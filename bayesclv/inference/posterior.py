"""The four ways from a model to its draws."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import pymc as pm
import xarray as xr

from bayesclv.inference.diagnostics import Diagnostics
from bayesclv.inference.mode import Mode, find_mode
from bayesclv.inference.nuts import Run, run_nuts
from bayesclv.inference.target import LOG_PRIOR, Target
from bayesclv.notices import logger, notice

type Method = Literal["nuts", "laplace", "map", "mle"]
METHODS: tuple[str, ...] = get_args(Method.__value__)
POINT_METHODS = ("map", "mle")

_WIDEST_START = 2.0  # a flat direction at the mode must not throw the chains out of range
_TUNING = (200, 400, 800)  # steps, in each attempt
_ACCEPTANCES = (0.8, 0.95, 0.99)


@dataclass(frozen=True)
class Posterior:
    """The result of inference.

    Attributes:
        idata: The draws, with the sampler's statistics and the log priors where the method has them.
        spread: The standard deviation of each free variable on its unconstrained scale.
        diagnostics: For NUTS.
    """

    idata: xr.DataTree
    spread: dict[str, np.ndarray]
    diagnostics: Diagnostics | None


def infer(target: Target, *, method: str, chains: int, draws: int, seed: int) -> Posterior:
    mode = find_mode(target, np.zeros(target.size))
    if method == "mle":
        target.drop_prior()
        mode = find_mode(target, mode.position)
    if method != "nuts" and not mode.converged:
        notice("The search for the best parameters stopped before it reached a maximum. Use method='nuts'.")

    statistics: dict[str, np.ndarray] = {}
    diagnostics = None
    if method == "nuts":
        run, values, diagnostics = _sample(target, mode, chains, draws, seed)
        statistics, spread = run.statistics, (run.points @ target.whitening.T).std(axis=(0, 1))
    else:
        target.whiten(mode.position, mode.root)
        rng = np.random.default_rng(seed)
        points = rng.normal(size=(chains, draws, target.size)) if method == "laplace" else np.zeros((1, 1, target.size))
        values, spread = target.report(points), np.linalg.norm(mode.root, axis=1)

    groups = {"posterior": {name: values.pop(name) for name in target.reported}, "sample_stats": statistics}
    if method not in POINT_METHODS:
        groups["log_prior"] = {name.removeprefix(LOG_PRIOR): value for name, value in values.items()}
    idata = xr.DataTree.from_dict({name: labelled(target.model, group) for name, group in groups.items() if group})
    return Posterior(idata, {name: spread[part] for name, part in target.slices.items()}, diagnostics)


def _sample(
    target: Target, mode: Mode, chains: int, draws: int, seed: int
) -> tuple[Run, dict[str, np.ndarray], Diagnostics]:
    """Sample, and if that goes badly try again in coordinates learned from the failed run.

    Divergences call for smaller steps. Slow mixing alone calls for longer chains, thinned to the draws asked for.
    """
    target.whiten(mode.position, mode.root / np.maximum(np.linalg.norm(mode.root, axis=0) / _WIDEST_START, 1))
    diverged, stride = 0, 1
    for attempt, tune in enumerate(_TUNING, 1):
        settings = {"chains": chains, "draws": draws * stride, "tune": tune, "seed": seed + attempt}
        run = run_nuts(target, acceptance=_ACCEPTANCES[diverged], **settings).thinned(stride)
        values = target.report(run.points)
        diagnostics = Diagnostics.of({name: values[name] for name in target.reported}, run.statistics["diverging"])
        too_short = chains * draws < 2000  # then R-hat and ESS say little of the sampler's settings
        if not diagnostics.problems or (too_short and not diagnostics.divergences) or attempt == len(_TUNING):
            break
        logger.debug(f"Sampling again: {diagnostics}")
        diverged, stride = (diverged + 1, stride) if diagnostics.divergences else (diverged, 2 * stride)
        points = run.points.reshape(-1, target.size)
        covariance = (np.cov(points.T) * len(points) + 10 * target.size * np.eye(target.size)) / (
            len(points) + 10 * target.size
        )
        target.whiten(
            target.centre + target.whitening @ points.mean(axis=0), target.whitening @ np.linalg.cholesky(covariance)
        )
    if diagnostics.problems:
        notice(str(diagnostics))
    return run, values, diagnostics


def labelled(model: pm.Model, variables: dict[str, np.ndarray]) -> xr.Dataset:
    """Draws over (chain, draw, ...), with the model's dimensions and coordinates."""
    chains, draws = next(iter(variables.values())).shape[:2]
    dims = {name: model.named_vars_to_dims[name] if values.ndim > 2 else () for name, values in variables.items()}
    coords = {dim: list(model.coords[dim]) for names in dims.values() for dim in names}
    return xr.Dataset(
        {name: (("chain", "draw", *dims[name]), values) for name, values in variables.items()},
        {"chain": np.arange(chains), "draw": np.arange(draws), **coords},
    )
