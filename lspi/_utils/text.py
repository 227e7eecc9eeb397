"""Words and numbers for people to read."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """A cell must not move a terminal's cursor."""
    return text if text.isprintable() and text else repr(text)


def listed(words: Sequence[str], last: str = "or") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def some(items: Sequence[str], most: int) -> str:
    rest = f", and {len(items) - most:,} more" * (len(items) > most)
    return ", ".join(items[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    """It is 0% or 100% only if that is so."""
    if 1e-9 < share < 0.01:
        return "<0.1%" if share < 0.001 else f"{share:.1%}"
    if 0.99 < share < 1 - 1e-9:
        return ">99.9%" if share > 0.999 else f"{share:.1%}"
    return f"{abs(share):.0%}"


def figure(value: float, digits: int = 15) -> str:
    """To that many significant digits, and with no exponent for everyday sizes."""
    return f"{float(f'{value:.{digits}g}') + 0.0:,.15g}"
