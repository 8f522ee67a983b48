"""bayesclv against PyMC-Marketing and lifetimes.

Run `python -m tests.benchmarks.side_by_side [part ...]` on an idle machine.
The parts are `fits`, `scoring`, `cold` and `others`; by default all, in about half an hour. The other libraries are
installed once, under build/. Every figure is one whole call in a new process, with that side's imports done.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.benchmarks import inputs
from tests.benchmarks.measuring import ROOT, print_table, run
from tests.benchmarks.ours import MODELS

FOLDER = ROOT / "build" / "benchmarks"
RIVALS = FOLDER / "environment" / "bin" / "python"
NAMES = {
    "bg": "BG/NBD",
    "mbg": "MBG/NBD",
    "pareto": "Pareto/NBD",
    "spend": "Gamma-Gamma",
    "bgbb": "BG/BB",
    "sbg": "sBG",
}
DATA = {
    "sample": "CDNOW sample",
    "master": "all of CDNOW",
    "repeaters": "the sample's repeat buyers",
    "donors": "1,111 donors",
    "few_subscribers": "5,000 subscribers in 12 cohorts",
    "subscribers": "50,000 subscribers in 12 cohorts",
    "million": "a million customers",
    "orders": "10 million orders",
}
FITS = [
    ("bg", "sample"),
    ("bg", "master"),
    ("mbg", "sample"),
    ("spend", "repeaters"),
    ("bgbb", "donors"),
    ("sbg", "few_subscribers"),
    ("pareto", "sample"),
]
QUESTIONS = [
    *((task, "bg", "master") for task in ("purchases", "p_alive", "no_purchase", "value", "new_customer")),
    *((task, "mbg", "master") for task in ("purchases", "p_alive")),
    # On all of CDNOW, theirs run out of time or memory.
    *((task, "pareto", "sample") for task in ("purchases", "p_alive", "two_purchases")),
    ("spend", "spend", "master"),
    *((task, "bgbb", "donors") for task in ("purchases", "p_alive")),
    ("active", "sbg", "subscribers"),
    ("lifetime", "sbg", "few_subscribers"),
]
# Seconds after which their call is stopped. The ratio is then a lower bound.
FIT_LIMIT, SCORING_LIMIT = 900, 60


def prepare():
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not RIVALS.exists():
        uv = os.environ.get("UV", "uv")
        subprocess.run([uv, "venv", "--python", sys.executable, RIVALS.parents[1]], check=True)
        packages = ["pymc-marketing==1.3.*", "nutpie", "lifetimes==0.11.3", "h5netcdf", "h5py"]
        subprocess.run([uv, "pip", "install", "--compile-bytecode", "--python", RIVALS, *packages], check=True)
    for name in DATA:
        if not (FOLDER / f"{name}.parquet").exists():
            inputs.table(name).to_parquet(FOLDER / f"{name}.parquet")
    for name in NAMES:
        table = inputs.table({"sbg": "subscribers", "bgbb": "donors"}.get(name, "master"))
        MODELS[name].fit(table, seed=1, unit="month" if name == "sbg" else None).save(FOLDER / f"{name}.nc")


def ours(task, name, data):
    """The middle of three runs, after one that fills the disk cache."""
    runs = [run(sys.executable, "ours", task, name, FOLDER, data) for _ in range(4)]
    return sorted(runs[1:], key=lambda figures: figures["seconds"])[1]


def theirs(task, name, data, limit):
    """One run. Their compiled code is cached on disk too, so a first run, stopped early, goes before it."""
    if task in ("nuts", "map") and not (warmed := FOLDER / f"{task}-{name}-{data}.warm").exists():
        run(RIVALS, "theirs", task, name, FOLDER, data, limit=25)
        warmed.touch()
    return run(RIVALS, "theirs", task, name, FOLDER, data, limit=limit)


def seconds(figures):
    if "killed" in figures:
        return "out of memory"
    return f"over {figures['over']} s" if "over" in figures else f"{figures['seconds']:.3g} s"


def times(mine, other):
    if "killed" in other:
        return ""
    return (
        f"over {other['over'] / mine['seconds']:,.0f}×"
        if "over" in other
        else f"{other['seconds'] / mine['seconds']:,.3g}×"
    )


def fit_row(name, data):
    mine, other = ours("nuts", name, data), theirs("nuts", name, data, FIT_LIMIT)
    speed = mine["ess"] / mine["seconds"]
    row = [f"{NAMES[name]}, {DATA[data]}", f"{speed:,.0f} ({seconds(mine)})"]
    if "ess" not in other:
        return [*row, seconds(other), "", "", ""]
    their_speed = other["ess"] / other["seconds"]
    gap = np.max(np.abs(np.subtract(mine["means"], other["means"])) / other["sds"])
    divergences = f"{mine['divergences']} and {other['divergences']}"
    return [
        *row,
        f"{their_speed:,.3g} ({seconds(other)})",
        f"{speed / their_speed:,.0f}×",
        f"{gap:.2f} sd",
        divergences,
    ]


def fits():
    header = ["Fit", "Our ESS/s", "Their ESS/s", "Ratio", "Largest gap in means", "Divergences"]
    print_table(header, (fit_row(*case) for case in FITS))


def scoring_row(task, name, data):
    mine, other = ours(task, name, data), theirs(task, name, data, SCORING_LIMIT)
    memory = [f", {side['gb']:.1f} GB" if "gb" in side else "" for side in (mine, other)]
    label = f"{NAMES[name]} `{task}`" + ("" if task == "new_customer" else f", {DATA[data]}")
    sums = " and ".join(f"{side['sum']:,.6g}" for side in (mine, other) if "sum" in side)
    return [label, seconds(mine) + memory[0], seconds(other) + memory[1], times(mine, other), sums]


def scoring():
    print_table(["Mean of each row", "Ours", "Theirs", "Ratio", "Sums"], (scoring_row(*case) for case in QUESTIONS))


def cold_row(name):
    with tempfile.TemporaryDirectory() as empty:
        sides = ((sys.executable, "ours"), (RIVALS, "theirs"))
        runs = [
            run(python, side, "nuts", name, FOLDER, "sample", cache=Path(empty) / side, limit=60)
            for python, side in sides
        ]
    return [f"{NAMES[name]}, {DATA['sample']}", *map(seconds, runs), times(*runs)]


def cold():
    print_table(["First fit, with empty caches", "Ours", "Theirs", "Ratio"], map(cold_row, ("bg", "pareto")))


def other_rows():
    for label, task, their_task, name, data in [
        ("Our NUTS against their MAP: Pareto/NBD, CDNOW sample", "nuts", "map", "pareto", "sample"),
        ("`mle` against lifetimes: BG/NBD, all of CDNOW", "mle", "mle", "bg", "master"),
        ("`mle` against lifetimes: Pareto/NBD, all of CDNOW", "mle", "mle", "pareto", "master"),
        ("`mle` against lifetimes: BG/NBD, a million customers", "mle", "mle", "bg", "million"),
        ("`summarize` against `rfm_summary`: 10 million orders", "summarize", "summarize", "bg", "orders"),
    ]:
        mine, other = ours(task, name, data), theirs(their_task, name, data, SCORING_LIMIT)
        yield [label, seconds(mine), seconds(other), times(mine, other)]
    default = ours("analyze", "bg", "master")
    yield [
        f"The default `analyze` of all of CDNOW ({', '.join(default['problems']) or 'clean diagnostics'})",
        seconds(default),
        "",
        "",
    ]


def others():
    print_table(["Call", "Ours", "Theirs", "Ratio"], other_rows())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fits, scoring, cold, others)}
    chosen = [parts[name] for name in sys.argv[1:] or parts]
    prepare()
    for part in chosen:
        part()
