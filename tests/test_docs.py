"""Every example in the README and the manual runs, and the package is laid out as the manual says."""

import ast
import re
import shlex
from pathlib import Path

import matplotlib
import pytest

import bayesclv as clv
from bayesclv.business import defaults
from bayesclv.cli import main

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"notices", "records", "progress", "writing"},
    {"data", "datasets"},
    {"backend"},
    {"special"},
    {"distributions"},
    {"inference", "forecast"},
    {"effects"},
    {"models"},
    {"business"},
    {"plots", "validation"},
    {"analysis", "cli", "loading", "report", "study", "subscription_study", "__main__"},
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("bayesclv ")]


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if blocks(page, "python") or commands(page)
]


@pytest.mark.filterwarnings("ignore::bayesclv.Notice")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    for command in commands(page):
        assert main(shlex.split(command)[1:]) == 0


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert set(clv.__all__) <= set(listed)


def test_the_manual_shows_the_default_models():
    names = {}
    exec(blocks(ROOT / "docs" / "ensembles.md", "python")[0], names)
    assert (names["purchases"], names["spend"]) == (defaults.PURCHASE_MODEL, defaults.SPEND_MODEL)


def test_ci_runs_the_readmes_test_command():
    (command,) = [line for block in blocks(ROOT / "README.md", "sh") for line in block.splitlines() if "pytest" in line]
    assert command in (ROOT / ".ci" / "run").read_text(encoding="utf-8").splitlines()


def test_imports_point_one_way_and_data_needs_no_pymc():
    rank = {name: position for position, layer in enumerate(LAYERS) for name in layer}
    for file in ROOT.glob("bayesclv/**/*.py"):
        place = file.relative_to(ROOT).with_suffix("").parts[1]
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            is_from = isinstance(node, ast.ImportFrom)
            modules = (
                [node.module] if is_from else [one.name for one in node.names] if isinstance(node, ast.Import) else []
            )
            for package, *inner in (module.split(".") for module in modules):
                assert not (package == "bayesclv" and inner and rank[inner[0]] > rank[place]), file
                assert not (package in ("pymc", "pytensor") and place in LAYERS[1]), file
