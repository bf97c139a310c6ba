"""Comparing expressions with math-verify, in a process of its own.

Its timeouts use signals, which only the main thread may set and which cannot interrupt arithmetic on huge
integers. A process can be ended, and keeps sympy out of this one.
"""

import atexit
import contextlib
import json
import re
import subprocess
import sys
import threading
from collections import Counter
from functools import lru_cache
from pathlib import Path

from langchain_adareason.errors import RewardError
from langchain_adareason.tasks.reading.expressions import plain_primes

_SECONDS = 3
_MOST_TIMEOUTS = 3  # of one expression, whatever it is compared with
# A power of a power of a power, 9^{9^9} and up, or a vast exponent or factorial: not worth the wait.
_VAST = re.compile(
    r"\d(?:\^[{(]*\d+\}?){3}|\d\^[{(]*(?:[7-9]\}?\^[{(]*[7-9]|\d+\}?\^[{(]*\d\d|\d{7})|\d{6}!|\d!\)!"
)
_DECIMAL = re.compile(r"(?<![\d.])(\d*)\.(\d+)(?![\d.]|[eE][-+]?\d| ?\\(?:overline|bar|dot))")
_PRIMED = re.compile(r"\w_\{\w*q\}")
_TINY = re.compile(r"(?<![1-9])0\.000|10\^\{-|\d[eE]-\d")
_LATEX = str.maketrans(
    {
        "π": r"\pi ",
        "∞": r"\infty ",
        "±": r"\pm ",
        "\u00d7": r"\times ",
        "·": r"\cdot ",
        "÷": "/",
        "²": "^2",
        "³": "^3",
        "≤": r"\le ",
        "≥": r"\ge ",
        "≠": r"\ne ",
        "\u222a": r"\cup ",
        "\u2212": "-",
        "\u2013": "-",
        "$": "",
    }
)


def are_equal(reference: str, answer: str) -> bool | None:
    """Whether two expressions have one value, or None where that cannot be worked out in time."""
    pair = (_latex(reference), _latex(answer))
    if any(_VAST.search(each.replace(" ", "")) for each in pair):
        return None
    # Of two equations, math-verify may compare the right sides alone.
    if all("=" in each for each in pair) and set(_PRIMED.findall(pair[0])) != set(_PRIMED.findall(pair[1])):
        return False
    # math-verify rounds decimals to six places, and finds a product of floats unequal to its own value.
    exact = [
        _DECIMAL.sub(lambda m: rf"\frac{{{int(m[1] + m[2])}}}{{{10 ** len(m[2])}}}", each) for each in pair
    ]
    verdict = _compared(*exact)
    return _compared(*pair) if verdict is False and not any(map(_TINY.search, pair)) else verdict


def _latex(text: str) -> str:
    text = re.sub(r"\\[()\[\]$]", "", text).translate(_LATEX).replace("**", "^")
    text = re.sub(r" (?:and|or) ", ", ", plain_primes(text))
    if not text.startswith("'"):
        # math-verify drops primes as quotation marks, so a primed symbol becomes another symbol.
        text = re.sub(
            r"([a-zA-Z])(?:_\{?(\w+)\}?)?('+)", lambda m: f"{m[1]}_{{{m[2] or ''}{'q' * len(m[3])}}}", text
        )
        text = re.sub(r"(?<=[)}\]])'+", lambda m: f" q_{{{'q' * len(m[0])}}}", text)
    text = re.sub(r"(?:√|(?<![\\a-z])sqrt) ?(?:\(([^()]*)\)|(\d+|[a-z]))", r"\\sqrt{\1\2}", text)
    text = re.sub(r"\^(?:\(([^()]*)\)|(-?\d+))", r"^{\1\2}", text)
    return re.sub(r"(?<![\\a-z])(pi|sin|cos|tan|log|ln|exp)(?![a-z])", r"\\\1 ", text)


class _Worker:
    """Starts at the first comparison, and again after one that took too long."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._timeouts: Counter[str] = Counter()
        self._quick: set[str] = set()

    def compare(self, reference: str, answer: str) -> bool | None:
        with self._lock:
            if max(self._timeouts[reference], self._timeouts[answer]) >= _MOST_TIMEOUTS:
                return None
            verdict = b""
            try:
                if self._process is None or self._process.poll() is not None:
                    self._start()
                verdict = self._ask(json.dumps([reference, answer]))
            finally:
                if not verdict:
                    self.stop()
            if verdict:
                self._quick.add(reference)
            else:  # a reference that has been worked out before is not to blame
                self._timeouts.update({reference, answer} - self._quick)
            return json.loads(verdict) if verdict else None

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(OSError), process:
                process.kill()

    def _start(self) -> None:
        self.stop()
        script = Path(__file__).with_name("mathematics_worker.py")
        self._process = subprocess.Popen(  # noqa: S603
            [sys.executable, "-P", str(script), str(_SECONDS)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C must not pass for a timeout
        )
        if not self._ask(""):
            raise RewardError(f"math-verify did not start. To see why, run: {sys.executable} -P {script} 1")

    def _ask(self, line: str) -> bytes:
        assert self._process and self._process.stdin and self._process.stdout  # noqa: PT018, S101
        with contextlib.suppress(OSError):  # it has ended, which the empty reply shows
            self._process.stdin.write(f"{line}\n".encode())
            self._process.stdin.flush()
        return self._process.stdout.readline()


_worker = _Worker()
atexit.register(_worker.stop)
_compared = lru_cache(maxsize=4096)(_worker.compare)
