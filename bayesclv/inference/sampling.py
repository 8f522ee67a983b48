"""Where to start a sampler, which one to run, and what to do when its run fails its checks."""

import dataclasses

import numpy as np

from bayesclv.inference.diagnostics import FEWEST_EFFECTIVE, Diagnostics
from bayesclv.inference.mode import Mode, find_mode
from bayesclv.inference.nuts import run_nuts
from bayesclv.inference.run import Run
from bayesclv.inference.split_hmc import run_split_hmc
from bayesclv.inference.target import Target
from bayesclv.notices import logger

type Sample = tuple[Run, dict[str, np.ndarray], Diagnostics]  # with the reported values over (chain, draw, ...)

# A flat direction at the mode must not throw the chains out of range. Only NUTS can learn its true width later.
_WIDEST_START, _WIDEST_PILOT = 2.0, 12.0
_TUNING = (200, 400, 800)  # steps of NUTS, in each attempt
_ACCEPTANCES = (0.8, 0.95, 0.99)
_STEPS_BY_ACCEPTANCE = {0.995: 1, 0.93: 3, 0.87: 4, 0.7: 6, 0.5: 10}  # of split HMC, by the least rate of its pilot run
_PILOT_DRAWS, _PILOT_STEPS, _MOST_STEPS_AT_A_PEAK = 15, 4, 6
_WARM_UP = 200  # draws, over all chains
_SHRINKAGE = 0.1  # leaves alone the directions that a warm-up has not explored
_FEWEST_CHECKED = 50  # draws in a chain


def sample(target: Target, *, chains: int, draws: int, seed: int, quick: bool) -> Sample:
    """Draws by NUTS or, if `quick`, by split HMC where that passes the same checks. Leaves `target` whitened."""
    mode, pilot = best_mode(target, seed, exact=False, chains=chains)
    if not quick:
        return _by_nuts(target, mode, chains, draws, seed, FEWEST_EFFECTIVE)
    # A member of an ensemble gives only its share of the draws, so it is held to the default's standard for each draw.
    length = max(draws, _FEWEST_CHECKED)
    needed = min(chains * length // 10, FEWEST_EFFECTIVE)
    found = _by_split_hmc(target, pilot, length, seed, needed) or _by_nuts(target, mode, chains, length, seed, needed)
    if length == draws:
        return found
    run, values, diagnostics = found
    kept = np.linspace(0, length - 1, draws).astype(int)
    run = Run(run.points[:, kept], {name: one[:, kept] for name, one in run.statistics.items()})
    ess, needed = min(diagnostics.ess, chains * draws), min(needed, chains * draws)
    values = {name: one[:, kept] for name, one in values.items()}
    return run, values, dataclasses.replace(diagnostics, ess=ess, needed=needed)


def best_mode(target: Target, seed: int, *, exact: bool, chains: int = 4) -> tuple[Mode, Run]:
    """The mode, and a pilot run of split HMC in coordinates whitened there, in which it leaves `target`.

    A search can end on a foothill, as when monthly swings stand in for a season. A pilot run goes badly there, and a
    short run of NUTS wanders off towards the peak, so the search is then made again from where that ends.
    """
    mode = find_mode(target, np.zeros(target.size), exact=exact)
    pilot = _pilot(target, mode, chains, seed)
    if 0 < _steps_after(pilot) <= _MOST_STEPS_AT_A_PEAK:
        return mode, pilot
    _whiten(target, mode, _WIDEST_START)
    scout = run_nuts(target, chains=2, draws=1, tune=50, acceptance=_ACCEPTANCES[0], seed=seed)
    start = target.centre + target.whitening @ scout.points[scout.statistics["lp"].argmax(), 0]
    target.whiten(np.zeros(target.size), np.eye(target.size))
    other = find_mode(target, start, exact=exact)
    mode = other if other.height > mode.height + 0.1 else mode
    return mode, _pilot(target, mode, chains, seed)


def _pilot(target: Target, mode: Mode, chains: int, seed: int) -> Run:
    _whiten(target, mode, _WIDEST_PILOT)
    rng = np.random.default_rng([seed, 0])
    starts = rng.normal(0, 0.5, (chains, target.size))
    return run_split_hmc(target, starts, draws=_PILOT_DRAWS, steps=_PILOT_STEPS, rng=rng)


def _whiten(target: Target, mode: Mode, widest: float) -> None:
    target.whiten(mode.position, mode.root / np.maximum(np.linalg.norm(mode.root, axis=0) / widest, 1))


def _steps_after(pilot: Run) -> int:
    """The steps that split HMC needs for a draw, or 0 if the posterior is too far from normal."""
    acceptance = 0 if pilot.statistics["diverging"].any() else pilot.statistics["acceptance_rate"].mean()
    return next((steps for least, steps in _STEPS_BY_ACCEPTANCE.items() if acceptance >= least), 0)


def _by_split_hmc(target: Target, pilot: Run, draws: int, seed: int, needed: int) -> Sample | None:
    """Unless the pilot shows the normal at the mode to be close, a warm-up finds a better one. So does a failed run."""
    if not (steps := _steps_after(pilot)):
        return None
    rng, starts = np.random.default_rng([seed, 1]), pilot.points[:, -1]
    if steps >= _PILOT_STEPS:
        warm_up = run_split_hmc(target, starts, draws=_WARM_UP // len(starts) + 1, steps=steps, rng=rng)
        starts, steps = _adapt(target, warm_up), max(_PILOT_STEPS, 2 * steps // 3)
    for last in (False, False, True):
        run = run_split_hmc(target, starts, draws=draws, steps=steps, rng=rng)
        found = _checked(target, run, needed)
        if not found[2].problems:
            return found
        if not last:
            starts, steps = _adapt(target, run), (3 * steps + 1) // 2
    return None


def _adapt(target: Target, run: Run) -> np.ndarray:
    """Whiten by the normal whose gradients best match those at a run's draws. Returns each chain's end, so whitened.

    Its covariance is the geometric mean of the draws' and of the inverse of the gradients', as in nutpie's own
    tuning. For a normal density that is exact from few draws, as their own is not.
    """
    points = run.points.reshape(-1, target.size)
    points = points[:: max(len(points) // (2 * _WARM_UP), 1)]
    slopes = np.array([target(point)[1] for point in points])
    spread, steepness = (np.cov(values.T) + _SHRINKAGE * np.eye(target.size) for values in (points, slopes))
    half = np.linalg.cholesky(steepness)
    values, axes = np.linalg.eigh(half.T @ spread @ half)
    root = np.linalg.solve(half.T, axes * values**0.25)
    centre = points.mean(axis=0) + root @ (slopes.mean(axis=0) @ root)
    target.whiten(target.centre + target.whitening @ centre, target.whitening @ root)
    return np.linalg.solve(root, (run.points[:, -1] - centre).T).T


def _by_nuts(target: Target, mode: Mode, chains: int, draws: int, seed: int, needed: int) -> Sample:
    """Sample, and if that goes badly try again in coordinates learned from the failed run.

    Divergences call for smaller steps. Slow mixing alone calls for longer chains, thinned to the draws asked for.
    """
    _whiten(target, mode, _WIDEST_START)
    diverged, stride = 0, 1
    for attempt, tune in enumerate(_TUNING, 1):
        settings = {"chains": chains, "draws": draws * stride, "tune": tune, "seed": seed + attempt}
        run = run_nuts(target, acceptance=_ACCEPTANCES[diverged], **settings).thinned(stride)
        _, values, diagnostics = _checked(target, run, needed)
        too_short = chains * draws < 5 * needed  # then R-hat and ESS say little of the sampler's settings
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
    return run, values, diagnostics


def _checked(target: Target, run: Run, needed: int) -> Sample:
    values = target.report(run.points)
    return (
        run,
        values,
        Diagnostics.of({name: values[name] for name in target.reported}, run.statistics["diverging"], needed),
    )
