"""Who is one customer: the spellings of one id are merged, and the ids that stand for any guest are blanked."""

import re
from collections.abc import Sequence

import narwhals as nw
import pandas as pd

from bayesclv.data.engines import Frame, aggregate, count_of, is_blank, refuse_where, to_pandas
from bayesclv.data.grouping import CODE
from bayesclv.notices import notice

# These patterns run inside each engine, so they keep to what RE2, Rust and Java have in common.
_SPACE = " \t\r\n\u00a0\u202f"
_INVISIBLE = "\u200b\u200e\u200f\ufeff"
_EMAIL = r"^[^@ ]+@[^@ ]+\.[^@ ]+$"
_WHOLE = r"^-?[0-9]+\.0+$"
_ROUNDED = r"^[1-9][.,][0-9]+[eE]\+[0-9]{2,3}$"  # what a spreadsheet leaves of a long number
_BLANK = r"^[-?.,_/ ]*$"
_NOBODY = (
    r"(?i:^[(<\[#\\]?(?:guests?|gast|anonymous|anon|unknown|unregistered|walk[-_ ]?in|null|none|nil|nan|n/a|undefined|"
    r"blank|empty|missing|not set|not available|deleted|redacted|no[-_ ]?(?:customer|email|name|id))"
    r"(?:[-_ ]?(?:customer|user|checkout|order))?[)>\]]?$|^<NA>$|^\\N$|^cash (?:customer|sale)$)"
)
# These can also be someone's own id, so they mean a guest only if they have far too many orders.
_MAYBE_NOBODY = (
    r"(?i:^(?:0+|-1|-?9{3,}|na|cash|pos|default|(?:guest|anonymous|unknown|none|no[-_.]?e?mail|no[-_.]?reply|"
    r"walk[-_.]?in|pos|customer|na|test)@.*)$)"
)
_UNTIDY = f"^[{_SPACE}]|[{_SPACE}]$|[\u00a0\u202f{_INVISIBLE}]"
_CAPITAL_IN_EMAIL = r"[^ -@\[-~].*@|@.*[^ -@\[-~]"  # or any letter outside ASCII
_UNUSUAL = "|".join([_UNTIDY, _CAPITAL_IN_EMAIL, _WHOLE, _ROUNDED, _BLANK, _NOBODY, _MAYBE_NOBODY])
_FEWEST_GUEST_ROWS, _LEAST_GUEST_SHARE = 10, 0.0005


def with_customers(rows: Frame, name: str, guests: Sequence[str] | None, *, zero_is_guest: bool = False) -> Frame:
    """Give `customer_id` one spelling for each customer, and add `_known`, which is false for guests.

    `guests` are the ids that stand for nobody, or None for the usual ones.
    """
    ids, dtype = nw.col("customer_id"), rows.collect_schema()["customer_id"]
    suspects: list[str | int] = []
    if dtype == nw.String:
        rows, suspects = _with_text_ids(rows, name, usual_guests=guests is None)
        known = ~ids.is_null()
    else:
        known = ~is_blank(rows, "customer_id")
        if dtype.is_numeric():
            suspects = _numeric_suspects(rows, name)
    if guests is None:
        nobody = [one for one in suspects if zero_is_guest and str(one) == "0"]
        nobody += _far_too_busy(rows, known, [one for one in suspects if one not in nobody])
    elif dtype.is_numeric():
        nobody = [int(one) for one in guests if re.fullmatch(r"-?\d+", one)]
    else:
        nobody = [one.lower() if re.match(_EMAIL, one) else one for one in guests]
    for one in nobody:
        known &= ids != one
    return rows.with_columns(_known=known.fill_null(False) if nobody else known)


def spelled_as_in_logs(ids: pd.Index, *, usual_guests: bool = False) -> pd.Index:
    """Ids from some other list, as text in the one spelling that a log gives them. A blank one is missing."""
    codes, distinct = pd.factorize(ids.astype(str), use_na_sentinel=False)
    frame = nw.from_native(pd.DataFrame({"customer_id": distinct}))
    return pd.Index(_respelled(frame, usual_guests=usual_guests).to_native()["customer_id"])[codes]


def _with_text_ids(rows: Frame, name: str, *, usual_guests: bool) -> tuple[Frame, list[str | int]]:
    """In pandas the work is done on the distinct ids, whose codes are kept for grouping."""
    ids, spellings, is_pandas = nw.col("customer_id"), rows, rows.implementation.is_pandas()
    if is_pandas:
        codes, distinct = pd.factorize(rows.to_native()["customer_id"], sort=True)
        spellings = nw.from_native(pd.DataFrame({"customer_id": distinct}))
    unusual = spellings.select("customer_id").filter(ids.str.contains(_UNUSUAL).fill_null(False))
    spelled = _respelled(unusual.with_columns(_written=ids), usual_guests=usual_guests)
    kind = nw.when(ids.str.contains(f"{_MAYBE_NOBODY}|{_ROUNDED}").fill_null(False)).then(ids).otherwise(nw.lit(""))
    kinds = to_pandas(spelled.select(kind=kind, changed=ids.fill_null("\0") != nw.col("_written")).unique().head(1000))
    if kinds["kind"].str.contains(_ROUNDED).any():
        fix = "A spreadsheet has rounded it, so different customers may share it. Export the ids again as text."
        rounded = ids.str.strip_chars().str.contains(_ROUNDED).fill_null(False)
        refuse_where(rows, rounded, f"Column {name!r} has an id that has lost its last digits", fix=fix)
    suspects = sorted(set(kinds["kind"]) - {""})
    if not is_pandas:
        return _respelled(rows, usual_guests=usual_guests) if kinds["changed"].any() else rows, suspects
    table = rows.to_native()
    if kinds["changed"].any():
        merged = _respelled(spellings, usual_guests=usual_guests).to_native()["customer_id"]
        table = table.assign(customer_id=merged.array.take(codes, allow_fill=True))
        codes = pd.factorize(merged, sort=True)[0][codes]
    return nw.from_native(table.assign(**{CODE: codes})), suspects


def _respelled(frame: Frame, *, usual_guests: bool) -> Frame:
    ids = nw.col("customer_id")
    plain = ids.str.replace_all(f"[{_INVISIBLE}]", "").str.replace_all("[\u00a0\u202f]", " ")
    steps = (
        plain.str.replace_all(f"^[{_SPACE}]+|[{_SPACE}]+$", "").fill_null(""),
        nw.when(ids.str.contains(_EMAIL)).then(ids.str.to_lowercase()).otherwise(ids),
        nw.when(ids.str.contains(_WHOLE)).then(ids.str.replace_all(r"\.0+$", "")).otherwise(ids),
        nw.when(~ids.str.contains(f"{_BLANK}|{_NOBODY}" if usual_guests else "^$")).then(ids),
    )
    for step in steps:
        frame = frame.with_columns(customer_id=step)
    return frame


def _numeric_suspects(rows: Frame, name: str) -> list[str | int]:
    """A number that stands for guests lies at one end of the range. Floats must be small enough to be exact."""
    ids, dtype = nw.col("customer_id"), rows.collect_schema()["customer_id"]
    filled = rows.filter(~is_blank(rows, "customer_id")) if dtype.is_float() else rows
    ends = [end for end in aggregate(filled, least=ids.min(), most=ids.max()).values() if end is not None]
    exact = 2**24 if dtype == nw.Float32 else 2**53
    if dtype.is_float() and any(abs(end) >= exact for end in ends):
        fix = "Different customers may now share an id. Load the column as text, or the file with read_log."
        cause = f"Column {name!r} holds ids as floating-point numbers, which have lost their last digits,"
        refuse_where(rows, ~is_blank(rows, "customer_id") & (ids.abs() >= exact), cause, fix=fix)
    return sorted({int(end) for end in ends if end == int(end) and re.match(_MAYBE_NOBODY, str(int(end)))})


def _far_too_busy(rows: Frame, known: nw.Expr, suspects: list[str | int]) -> list[str | int]:
    """Those of the suspects that have many more rows than any other customer."""
    if not suspects:
        return []
    ids = nw.col("customer_id")
    counts = aggregate(rows, rows=nw.len(), **{f"id{i}": count_of(ids == one) for i, one in enumerate(suspects)})
    least = max(_FEWEST_GUEST_ROWS, _LEAST_GUEST_SHARE * counts["rows"])
    busy = {one: counts[f"id{i}"] for i, one in enumerate(suspects) if (counts[f"id{i}"] or 0) >= least}
    if not busy:
        return []
    is_busy = nw.any_horizontal((ids == one for one in busy), ignore_nulls=True)
    others = rows.filter(known & ~is_busy).group_by("customer_id").agg(nw.len())
    is_first = ids == (1 if isinstance(suspects[0], int) else "1")
    found = aggregate(others, most=nw.col("len").max(), customers=nw.len(), numbered=count_of(is_first))
    if found["customers"] < _FEWEST_GUEST_ROWS:
        return []
    # Where customers are numbered 0, 1, 2, ..., the first is the busiest by chance now and then.
    nobody = [one for one in busy if busy[one] > found["most"] * (2 if found["numbered"] else 1)]
    for one in nobody:
        notice(
            f"The id {one!r} is taken to stand for guests: it has {busy[one]:,} rows, and no customer has over "
            f"{found['most']:,}. If it is one customer, give guests=False."
        )
    return nobody
