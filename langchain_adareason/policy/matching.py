"""Finding the part of a policy that a request belongs to."""

from collections.abc import Sequence

from langchain_adareason.errors import UsageError
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.prompting.sites import Asked, site_of


def find(sites: Sequence[SitePolicy], asked: Asked) -> SitePolicy | None:
    """The site whose prompt made `asked`, unless that prompt has changed."""
    if sites and sites[0].layout.is_any_prompt:
        return sites[0]
    site = _likeliest(sites, asked)
    return None if site is None or site.layout.wording.change_in(asked) else site


def sender_of(sites: Sequence[SitePolicy], message: str, name: str | None = None) -> SitePolicy:
    """The site of this `name`, or whose wording `message` has. In doubt, the last that gives the answer."""
    named = [each for each in sites if name in {None, each.layout.site.name} or each.layout.is_any_prompt]
    if not named:
        names = ", ".join(repr(each.layout.site.name) for each in sites)
        raise UsageError(f"This policy has no prompt named {name!r}. It has {names}.")

    def likelihood(each: SitePolicy) -> tuple[int, bool]:
        wording = each.layout.site.human
        fits = all(text in message for text in wording)
        return len("".join(wording)) if fits else -1, each.layout.form is not None

    return max(reversed(named), key=likelihood)


def why_not_found(sites: Sequence[SitePolicy], asked: Asked) -> str:
    """A warning for a request that goes out untouched. Empty where it would have anyway."""
    site = _likeliest(sites, asked)
    if not (asked.message and any(each.is_edited or each.chooser for each in ([site] if site else sites))):
        return ""
    if site is None:
        return "A request matches no prompt that this policy was tuned on, so it goes out untouched."
    return (
        f"The prompt {site.layout.site.name!r} has changed since it was tuned, in its "
        f"{site.layout.wording.change_in(asked)}, so its requests go out untouched. Tune it again."
    )


def _likeliest(sites: Sequence[SitePolicy], asked: Asked) -> SitePolicy | None:
    index = site_of(asked, [each.layout.site for each in sites])
    return None if index is None else sites[index]
