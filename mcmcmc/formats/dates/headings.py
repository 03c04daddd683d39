"""Interpretation of a column heading in a table of tip dates: its role, direction of time and unit."""

import re
from dataclasses import dataclass
from typing import Literal

Direction = Literal["forward", "backward"]
"""Larger numbers are later (`forward`) or older (`backward`)."""

AGE_UNITS = {
    **dict.fromkeys(("bp", "ybp", "calbp", "yrbp", "yrsbp", "yearsbp", "calybp", "rcybp"), "years"),
    **dict.fromkeys(("ka", "kya", "kyr", "kybp", "kyrs"), "ka"),
    **dict.fromkeys(("ma", "mya", "myr", "mybp", "myrs"), "Ma"),
}
_TIME_UNITS = {
    **{word: f"{unit}s" for unit in ("year", "month", "week", "day") for word in (unit, f"{unit}s")},
    **dict.fromkeys(("yr", "yrs"), "years"),
}
_MULTIPLIERS = {"million": "Ma", "millions": "Ma", "thousand": "ka", "thousands": "ka"}
_AGE_WORDS = {"age", "ages", "height", "heights", "old"}
_DATE_WORDS = {"date", "dates", "time", "timepoint", "collected", "sampled", "datum", "fecha", *_TIME_UNITS}
_BACKWARD_WORDS = {"ago", "radiocarbon", "bc", "bce", "fad", "lad"}
_FORWARD_WORDS = {"ce", "ad", "dpi", "wpi", "mpi"}
_GENERATION_WORDS = {"generation", "generations"}
# "days since infection" runs forward, but "years since collection" is an age.
_ORIGIN_WORDS = {
    *("infection", "inoculation", "seroconversion", "onset", "diagnosis", "treatment", "enrolment", "enrollment"),
    *("start", "first", "baseline", "beginning", "outbreak", "origin", "epoch"),
}
_HOST_WORDS = {"patient", "host", "donor", "subject", "participant", "maternal", "case", "death", "birth"}
_UNRELATED_WORDS = {
    *("submitted", "submission", "release", "released", "update", "updated", "modified", "created", "received"),
    *("publication", "published", "sequenced", "sequencing", "extraction", "upload", "uploaded", "run", "dob"),
    *("length", "size", "error", "sd", "sigma", "uncertainty"),
}
_LOWER_WORDS = {"min", "minimum", "lower", "from", "start", "earliest", "lad", "youngest"}
_UPPER_WORDS = {"max", "maximum", "upper", "to", "end", "latest", "fad", "oldest"}
_SAMPLING_WORDS = {"date", "dates", "collection", "collected", "sampling", "sample", "isolation", "tip", "of"}
_VOCABULARY = {
    *AGE_UNITS,
    *(_AGE_WORDS | _DATE_WORDS | _BACKWARD_WORDS | _HOST_WORDS | _UNRELATED_WORDS | _SAMPLING_WORDS),
    *("min", "max", "before", "present", "fossil", "million"),
}
_COMPOUND_PART = re.compile("|".join(sorted(_VOCABULARY, key=len, reverse=True)))


@dataclass(frozen=True)
class Heading:
    """The `text` of a heading and its lowercase `words`."""

    text: str = ""
    words: frozenset[str] = frozenset()

    @property
    def is_explicit_age(self) -> bool:
        """Whether the heading denotes time before the present by more than "age", which may refer to a host."""
        words = self.words
        has_unit = bool(words & (_TIME_UNITS.keys() | _GENERATION_WORDS))
        return bool(
            words & (_BACKWARD_WORDS | AGE_UNITS.keys())
            or (words & {"before", "prior"} and (has_unit or words & {"present", "time"}))
            or (has_unit and words & _MULTIPLIERS.keys() and not self._is_forward)
        )

    @property
    def is_age(self) -> bool:
        return self.is_explicit_age or bool(self.words & _AGE_WORDS) or ("fossil" in self.words and self._has_date_word)

    @property
    def is_date(self) -> bool:
        return not self.is_age and (self._has_date_word or self._is_forward)

    @property
    def is_sampling_date(self) -> bool:
        return self.is_date and self.words <= _SAMPLING_WORDS

    @property
    def is_about_host(self) -> bool:
        return bool(self.words & _HOST_WORDS)

    @property
    def is_unrelated(self) -> bool:
        """Whether the column contains something other than sampling times, as "patient age" or "release date" do."""
        is_host_age = self.is_about_host and self.is_age and not self.is_explicit_age
        return is_host_age or "birth" in self.words or bool(self.words & _UNRELATED_WORDS)

    @property
    def bound(self) -> Literal["lower", "upper"] | None:
        """The end of an interval that the column contains."""
        return "lower" if self.words & _LOWER_WORDS else "upper" if self.words & _UPPER_WORDS else None

    @property
    def direction(self) -> Direction | None:
        """The direction of time that the heading states. Words such as "date", "year" and "day" state none."""
        is_backward = self.is_age and not self.is_unrelated
        return None if is_backward == self._is_forward else "backward" if is_backward else "forward"

    @property
    def unit(self) -> str | None:
        for units in (_MULTIPLIERS, AGE_UNITS, _TIME_UNITS):
            # In "ka BP", the unit is ka and not years.
            if matched_units := [unit for word, unit in units.items() if word in self.words]:
                return matched_units[-1] if units is AGE_UNITS else matched_units[0]
        return None

    @property
    def _has_date_word(self) -> bool:
        return bool(self.words & _DATE_WORDS)

    @property
    def _is_forward(self) -> bool:
        has_origin = self.words & _ORIGIN_WORDS or re.search("[12][0-9]{3}", self.text)
        if self.words and self.words <= _GENERATION_WORDS:
            return True
        return bool(self.words & _FORWARD_WORDS or (has_origin and self.words & {"since", "after", "post", "from"}))


def parse_heading(text: str) -> Heading:
    """Split `text` into words at punctuation and camel case, and split compounds such as "collectiondate"."""
    words = set()
    spaced_text = re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", text[:200]).lower()
    # "B.P." is the word "bp".
    for word in re.findall("[a-z]+", re.sub(r"(?<=\b[a-z])\.(?=[a-z]\b)", "", spaced_text)):
        parts = _COMPOUND_PART.findall(word)
        words.update(parts if "".join(parts) == word else [word])
    return Heading(text, frozenset(words))
