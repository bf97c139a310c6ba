"""Counts in sentences."""

import re


def counted(count: int, noun: str, one: str = "", many: str = "") -> str:
    """Such as "1 call was" and "2,000 calls were", where `one` and `many` are the verb."""
    plural = re.sub(r"(?<=[^aeiou])y$", "ie", noun) + "s"
    return (f"1 {noun} {one}" if count == 1 else f"{count:,} {plural} {many}").rstrip()
