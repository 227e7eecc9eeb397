"""Numbers and times that are written as text."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lspi._utils.arrays import Array, BoolArray
from lspi.data.tables.files import MISSING

UNIT_SIGNS = "$€£¥%"
FLAG_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_DATE_LIKE = r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d{4}"
TIME_LIKE = rf"^({_DATE_LIKE})([ T]\d|$)|^\d\d?:\d\d(:[\d.]+)?( [AP]M)?$"
_NUMBER = r"^[+-]?((\d+|[1-9]\d{{0,2}}([{group} ]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?$"
_DATES = ("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "")
_CLOCKS = ("", "%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")


def matches(texts: Any, pattern: str) -> BoolArray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def among(texts: Any, words: Sequence[str]) -> BoolArray:
    choices = pa.array([word.lower() for word in words])
    return pc.is_in(pc.utf8_lower(texts), choices).to_numpy(zero_copy_only=False)


class Numerals(NamedTuple):
    """Texts, and which of them are numbers with a decimal point, or with a decimal comma."""

    texts: Any
    point: BoolArray
    comma: BoolArray
    missing: BoolArray
    are_percentages: bool

    @classmethod
    def of(cls, texts: Any) -> Self:
        missing = among(texts, MISSING)
        texts = pc.replace_substring(pc.utf8_lower(pc.utf8_normalize(texts, "NFKC")), "−", "-")
        for word, digit in FLAG_WORDS.items():
            texts = pc.if_else(pc.equal(texts, word), digit, texts)
        signed = texts.filter(matches(texts, f"[{UNIT_SIGNS}]"))
        signs = [sign for sign in UNIT_SIGNS if matches(signed, f"[{sign}]").any()]
        # Amounts in two currencies, or percentages among plain numbers, are left to be refused.
        if len(signs) == 1 and (signs != ["%"] or np.all(missing | matches(texts, "%$"))):
            texts = pc.replace_substring_regex(texts, f"^(-?)[{signs[0]}] ?| ?[{signs[0]}]$", r"\1")
        point, comma = (matches(texts, _NUMBER.format(mark=m, group=g)) for m, g in (".,", ",."))
        return cls(texts, point, comma, missing, signs == ["%"])

    @property
    def words(self) -> BoolArray:
        return ~(self.point | self.comma | self.missing)

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some text can only be read with."""
        only = {".": self.point & ~self.comma, ",": self.comma & ~self.point}
        return {mark for mark, shown in only.items() if shown.any()}

    def doubtful(self, pattern: str) -> BoolArray:
        """Numbers that read differently with each mark, of those that match."""
        return self.point & self.comma & matches(self.texts, pattern)

    def values(self, mark: str) -> Array:
        """Whole numbers if all are, and otherwise floats with NaN for what is missing."""
        texts = self.texts
        as_comma = pc.replace_substring(pc.replace_substring_regex(texts, "[. ]", ""), ",", ".")
        as_point = pc.replace_substring_regex(texts, "[, ]", "")
        digits = pc.if_else(self.comma & (~self.point | (mark == ",")), as_comma, as_point)
        kind = pa.int64() if matches(digits, r"^-?\d{1,18}$").all() else pa.float64()
        numbers = pc.if_else(self.point | self.comma, digits, None).cast(kind)
        values = numbers.to_numpy(zero_copy_only=False)
        return values / 100 if self.are_percentages else values


def _parsed_times(texts: Sequence[str | None], form: str | None) -> Array | None:
    def parse(text: str) -> datetime:
        moment = datetime.strptime(text, form) if form else datetime.fromisoformat(text)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment

    try:
        moments = [text and parse(text) for text in texts]
    except ValueError:
        return None
    return pa.array(moments, pa.timestamp("us")).to_numpy(zero_copy_only=False)


def time_readings(texts: Any, stated: str | None) -> list[Array]:
    """Each different way to read all the texts as times. Times with a zone come in UTC."""
    texts = pc.if_else(among(texts, MISSING), None, texts).to_pylist()
    for form in [stated, None] if stated else [None]:
        if (times := _parsed_times(texts, form)) is not None:
            return [times]
    forms = [] if stated else [f"{day} {clock}".strip() for day in _DATES for clock in _CLOCKS]
    found = (_parsed_times(texts, form) for form in forms if form)
    return list({times.tobytes(): times for times in found if times is not None}.values())


def seconds(times: Array) -> Array:
    """Since 1970, with NaN for what is missing."""
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
