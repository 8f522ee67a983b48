"""Timing one call in a process of its own. Both sides use this, so it imports neither."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
STARTED = "the clock is running"


def timed(call):
    """The call's result, its seconds, and the process's peak memory so far."""
    print(STARTED, flush=True)
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    return result, {"seconds": seconds, "gb": peak_gb()}


def peak_gb():
    """Linux's own high-water mark where there is one, since `getrusage` also counts the parent's."""
    status = Path("/proc/self/status")
    if status.exists():
        return next(int(line.split()[1]) for line in status.read_text().splitlines() if "VmHWM" in line) * 1024e-9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1e-9


def posterior_figures(idata, names):
    """The smallest bulk ESS over the papers' parameters, the divergences, and the mean and sd of each one's log."""
    import arviz as az
    import numpy as np

    posterior = idata["posterior"].to_dataset()[names]
    logs = np.hstack(
        [
            np.log(posterior[name].values.reshape(posterior.sizes["chain"] * posterior.sizes["draw"], -1))
            for name in names
        ]
    )
    return {
        "ess": min(float(ess.min()) for ess in az.ess(posterior).values()),
        "divergences": int(idata["sample_stats"]["diverging"].sum()),
        "means": logs.mean(axis=0).tolist(),
        "sds": logs.std(axis=0).tolist(),
    }


def serve(main):
    """Run `main` on the command line's arguments, and print its figures for `run`."""
    print(json.dumps(main(*sys.argv[1:])), flush=True)


def empty_caches(folder):
    """The environment variables that keep a process's compiled code in a new folder."""
    return {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": str(folder)}


def run(python, module, *arguments, limit=3600, cache=None):
    """A module's figures from a new process, or only `{"over": limit}` if its timed call takes longer than that."""
    caches = empty_caches(cache) if cache else {}
    command = [str(python), "-W", "ignore", "-m", f"tests.benchmarks.{module}", *map(str, arguments)]
    with subprocess.Popen(
        command, cwd=ROOT, env=os.environ | caches, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as process:
        for line in process.stdout:
            if STARTED in line:
                break
        try:
            process.wait(limit)
        except subprocess.TimeoutExpired:
            process.kill()
            return {"over": limit}
        if process.returncode == -signal.SIGKILL:
            return {"killed": True}
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} failed")
        return json.loads(process.stdout.read().splitlines()[-1])


def print_table(header, rows):
    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
