"""Numbers and users' labels as a reader should see them."""

import unicodedata

_INVISIBLE = ("Cc", "Cf", "Cn", "Cs", "Zl", "Zp")


def printable(text: object) -> str:
    """Text with its control characters spelled out, so that it cannot move a cursor or reorder a line."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _INVISIBLE else c for c in str(text))


def number(value: float) -> str:
    size = abs(value)
    decimals = 0 if size >= 99.95 or value == round(value) else 1 if size >= 0.995 else 2
    return f"{value:,.{decimals}f}"


def percent(share: float) -> str:
    """A chance, which rounding never makes certain."""
    return ">99%" if 0.995 <= share < 1 else "<1%" if 0 < share <= 0.005 else f"{share:.0%}"
