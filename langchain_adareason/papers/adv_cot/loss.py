"""The adversarial loss, and how well a discriminator tells the two sides apart."""

import math
from collections.abc import Sequence
from statistics import fmean

_CLIP = 0.01
_ONE_SIDED_90 = 1.28


def adversarial_loss(real: Sequence[float], fake: Sequence[float]) -> float:
    """J of equation 1, from D(x, y) on real answers and on generated ones. A side with none adds nothing.

    The discriminator wants it high and the generator low. D is clipped, so that one case cannot decide it.
    """

    def mean_log(chances: Sequence[float]) -> float:
        return fmean(math.log(min(max(chance, _CLIP), 1 - _CLIP)) for chance in chances) if chances else 0.0

    return mean_log(real) + mean_log([1 - chance for chance in fake])


def auc(real: Sequence[float], fake: Sequence[float]) -> float | None:
    """The chance that a real answer is rated above a fake one. None unless there are both."""
    return fmean((r > f) + (r == f) / 2 for r in real for f in fake) if real and fake else None


def beats_chance(real: Sequence[float], fake: Sequence[float]) -> bool:
    """A one-sided Mann-Whitney test at 0.1."""
    if (area := auc(real, fake)) is None:
        return False
    return area - 0.5 > _ONE_SIDED_90 * math.sqrt((len(real) + len(fake) + 1) / (12 * len(real) * len(fake)))
