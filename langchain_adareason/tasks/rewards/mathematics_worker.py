"""The script that `mathematics.py` runs. For each line `[reference, answer]` it writes true or false."""

import faulthandler
import json
import sys


def main(seconds: float) -> None:
    """Ends itself when one comparison takes longer than `seconds`. An empty line asks whether it is ready."""
    from math_verify import LatexExtractionConfig, parse, verify

    def are_equal(reference: str, answer: str) -> bool:
        gold, target = (
            parse(f"$${each}$$", [LatexExtractionConfig()], parsing_timeout=None)
            for each in (reference, answer)
        )
        # Differences below the precision count as none, and physical constants are that small.
        return bool(verify(gold, target, numeric_precision=60, timeout_seconds=None))

    are_equal(r"\frac{x}{2}+1", r"\sqrt{2}")  # the first use loads the grammar
    for line in sys.stdin:
        # This watchdog is a C thread, so it fires even while one multiplication holds the interpreter.
        faulthandler.dump_traceback_later(seconds, exit=True)
        verdict = not line.strip() or are_equal(*json.loads(line))
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(verdict), flush=True)  # noqa: T201


if __name__ == "__main__":
    main(float(sys.argv[1]))
