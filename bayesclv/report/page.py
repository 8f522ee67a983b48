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

from bayesclv.inference.diagnostics import UNTRUSTED
from bayesclv.notices import logger, recorded
from bayesclv.report.content import UNSETTLED, Check, Estimate, Evidence, Findings, Picture, Section
from bayesclv.report.text import justified, number, printable, with_unit

_INCHES = (5.4, 3.7)  # small, so that the lettering is still legible on a phone
_WIDE_INCHES = (10.6, 3.7)  # for the whole width of a larger screen
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser sets the text, and has the glyphs of every script
    "svg.hashsalt": "bayesclv",  # the same run gives the same bytes
    "text.usetex": False,
    "axes.titlesize": "medium",
    "axes.titleweight": "bold",
    "legend.fontsize": "small",
}


def render(
    findings: Findings, check: Check, evidence: Evidence, notices: Sequence[str], reworded: Callable[[str], str]
) -> str:
    """The page. What the library said, in `notices` and in the findings' cautions, goes through `reworded`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesclv.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, justified=justified, with_unit=with_unit, drawn=_drawn)
    environment.tests["estimate"] = lambda cell: isinstance(cell, Estimate)
    with recorded(silent=True):  # what is said of the holdout's shortened data would mislead
        details: Section = check.details()
    return environment.get_template("page.html").render(
        findings=findings,
        check=check,
        details=details,
        evidence=evidence,
        unsettled=UNSETTLED,
        cautions=[reworded(said) for said in findings.cautions],
        notices=[reworded(said) for said in _once(notices) if said not in findings.cautions and UNTRUSTED not in said],
        version=version("bayesclv"),
    )


def _once(notices: Sequence[str]) -> list[str]:
    """Without the count of the rows left out, where a later account of all the rows lists the same causes."""
    causes = [said.partition(" rows: ")[2].removesuffix(".") for said in notices]
    return [
        said for i, said in enumerate(notices) if not any(causes[i] and causes[i] in later for later in causes[i + 1 :])
    ]


def _drawn(pictures: Iterable[Picture]) -> list[tuple[str, list[str]]]:
    """Each caption and its image's addresses, narrow and perhaps wide. One that the data cannot fill is left out."""
    images = []
    with matplotlib.rc_context(_STYLE), recorded(silent=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for picture in pictures:
            figure = Figure(_INCHES, layout="constrained")
            try:
                picture.draw(ax=figure.add_subplot())
            except ValueError as error:
                logger.info(f"The report has one picture fewer. {error}")
                continue
            addresses = [_address(figure)]
            if picture.is_wide:
                figure.set_size_inches(_WIDE_INCHES)
                addresses.append(_address(figure))
            images.append((picture.caption, addresses))
    return images


def _address(figure: Figure) -> str:
    figure.savefig(text := io.StringIO(), format="svg", dpi=150, metadata={"Date": None})
    # One control character in a label would make the whole image invalid XML.
    svg = "\n".join(line if line.isprintable() else printable(line) for line in text.getvalue().split("\n"))
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
