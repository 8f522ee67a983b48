"""The report: one HTML page that needs no network and no script."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

from bayesclv.notices import recorded
from bayesclv.report.content import Estimate, Evidence, Findings, Picture
from bayesclv.report.text import number, printable

_INCHES = (5.4, 3.7)  # small, so that the lettering is still legible on a phone
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser sets the text, and has the glyphs of every script
    "svg.hashsalt": "bayesclv",  # the same run gives the same bytes
    "text.usetex": False,
    "axes.titlesize": "medium",
    "axes.titleweight": "bold",
    "legend.fontsize": "small",
}


def render(findings: Findings, evidence: Evidence, notices: Sequence[str], reworded: Callable[[str], str]) -> str:
    """The page. What the library said, in `notices` and in the findings' cautions, goes through `reworded`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesclv.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    environment.tests["estimate"] = lambda cell: isinstance(cell, Estimate)
    return environment.get_template("page.html").render(
        findings=findings,
        check=evidence.check,
        check_pictures=_drawn(evidence.check.pictures),
        pictures=_drawn(evidence.pictures),
        tables=[table for table in (findings.highlight, *evidence.tables) if table],
        cautions=[reworded(said) for said in findings.cautions],
        notices=[reworded(said) for said in notices if said not in findings.cautions],
        version=version("bayesclv"),
    )


def _drawn(pictures: Iterable[Picture]) -> list[tuple[str, str]]:
    """Each caption and its image's address. A picture that these data cannot fill is left out."""
    images = []
    with matplotlib.rc_context(_STYLE), recorded(silent=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for picture in pictures:
            figure = Figure(_INCHES, layout="constrained")
            try:
                picture.draw(ax=figure.add_subplot())
            except ValueError:
                continue
            images.append((picture.caption, _address(figure)))
    return images


def _address(figure: Figure) -> str:
    figure.savefig(text := io.StringIO(), format="svg", dpi=150, metadata={"Date": None})
    # One control character in a label would make the whole image invalid XML.
    svg = "\n".join(line if line.isprintable() else printable(line) for line in text.getvalue().split("\n"))
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
