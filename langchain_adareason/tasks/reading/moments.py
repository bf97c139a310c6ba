"""Reading a date or a time, so that two spellings of one moment are equal."""

import re
from datetime import UTC, datetime

from dateutil import parser

_LONGEST = 60
# Only what has one reading: 03/04/2031 has two, and a bare number is no date.
_DATE = (
    r"\d{4}[-/]\d\d?[-/]\d\d?"
    r"|(?:[a-z]{3,9},? )?(?:[a-z]{3,9}\.? \d\d?(?:st|nd|rd|th)?|\d\d?(?:st|nd|rd|th)? [a-z]{3,9}\.?),? \d{4}"
)
_TIME = (
    r"(?:\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]\.?m\.?)?|\d\d? ?[ap]\.?m\.?)"
    r"(?: ?(?:z|utc|gmt)|(?<=:\d\d) ?\+\d\d:?\d\d)?"
)
# After a time alone, "-10:00" is as often the end of a range as a zone.
_MOMENT = re.compile(
    rf"(?P<date>{_DATE})(?:(?:t|,? | at ){_TIME}(?:-\d\d:?\d\d)?)?|{_TIME}", re.IGNORECASE | re.ASCII
)


def normal_moment(text: str) -> str | None:
    """Convert a date or time to ISO 8601, in UTC if it has a zone. Return None for any other text."""
    if len(text) > _LONGEST or not (match := _MOMENT.fullmatch(text)):
        return None
    try:
        moment = parser.parse(text.upper().replace(".M", "M"), default=datetime(2000, 1, 2))  # noqa: DTZ001
        if moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None
    return moment.isoformat().removesuffix("T00:00:00") if match["date"] else moment.time().isoformat()
