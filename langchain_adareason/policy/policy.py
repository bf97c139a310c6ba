"""A policy: for each prompt of a program, a few edits and the means to pick one for each question."""

import base64
import logging
import warnings
from collections import OrderedDict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from langchain_core.embeddings import Embeddings
from langchain_core.prompts import ChatPromptTemplate
from pydantic import ValidationError

from langchain_adareason import stored
from langchain_adareason.digest import digest
from langchain_adareason.errors import AdaReasonError, UsageError, first_problem
from langchain_adareason.models.budget import Prices
from langchain_adareason.models.faults import describe
from langchain_adareason.policy import encoding, matching, storage
from langchain_adareason.policy.about import About, check_cost_weight
from langchain_adareason.policy.actions.chooser import Chooser
from langchain_adareason.policy.actions.selectors import RewardModelSelector
from langchain_adareason.policy.actions.space import ActionSpace, fixed_space
from langchain_adareason.policy.corrections import corrected
from langchain_adareason.policy.decision import UNTOUCHED, Decision
from langchain_adareason.policy.features.embedding import (
    LocalEmbeddings,
    NoEmbeddings,
    default_embeddings,
    embedder_name,
)
from langchain_adareason.policy.features.pool import Stored, Vectors, directions
from langchain_adareason.policy.features.question_rule import text_to_embed
from langchain_adareason.policy.portable import chat_prompt
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.prompting.edit import Rule
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.tasks.privacy import Redact
from langchain_adareason.tasks.splits import Examples, as_examples

_REMEMBERED_EMBEDDINGS = 512
_Embedded = dict[str, Sequence[float]]
_Found = list[tuple[Asked, SitePolicy | None, str]]
"""Each request, with its site and any text to embed for it."""


class Policy:
    """Chooses how to ask each question. Get one from a run, `Policy.load` or `Policy.fixed`."""

    def __init__(
        self, sites: Iterable[SitePolicy], about: About | None = None, embeddings: Embeddings | None = None
    ) -> None:
        """`sites` has every prompt of the program, those that stay untouched too, so that none is taken for another."""
        if isinstance(sites, str | Path):
            raise UsageError(f"To open a saved policy, use Policy.load({str(sites)!r}).")
        self._sites, self.about = tuple(sites), about or About()
        tradeoff, name = self.about.tradeoff, self.about.embedder
        self.sites = (
            self._sites if not tradeoff or tradeoff.pays else tuple(s.without_recipe() for s in self._sites)
        )
        if name and embeddings and embedder_name(embeddings) != name:
            raise UsageError(
                f"This policy was trained with the embedder {name}, not {embedder_name(embeddings)}."
            )
        if name and self.about.embedder_is_local:
            embeddings = embeddings or LocalEmbeddings(name)
        self._embeddings = NoEmbeddings() if name == NoEmbeddings.model_name else embeddings
        # An agent asks about one question on every turn. Each use of this is atomic, so it needs no lock,
        # which could be neither pickled nor forked.
        self._recent: OrderedDict[str, Sequence[float]] = OrderedDict()
        self._warned: set[str] = set()

    @classmethod
    def fixed(cls, instruction: str = "", **settings: Any) -> Self:
        """Always append `instruction` and apply `settings`, such as `temperature`. Loads no embedder."""
        if settings.get("worked_examples"):
            raise UsageError("A fixed policy has no examples to show. Train one on ActionSpace.extended().")
        try:
            return cls.always(fixed_space(instruction, **settings))
        except ValidationError as error:
            raise UsageError(first_problem(error)) from error

    @classmethod
    def always(cls, space: ActionSpace) -> Self:
        """Always take the baseline of `space`."""
        return cls([SitePolicy(chooser=Chooser(space))])

    @classmethod
    def load(cls, path: str | Path | Mapping[str, str], *, embeddings: Embeddings | None = None) -> Self:
        """Open a saved policy, or the `policy` that a graph returns.

        Pass `embeddings` if it was trained with an embedder of your own.
        """

        def embed(about: About, texts: Sequence[str]) -> Vectors:
            return directions(cls((), about, embeddings).embeddings, texts)

        if isinstance(path, Mapping):
            with stored.opening("the policy", "this mapping"):
                sites, about = encoding.decode(lambda name: base64.b64decode(path[name]), embed)
        else:
            folder = storage.folder_of(Path(path))
            with stored.opening("the policy", folder):
                sites, about = storage.load(folder, embed)
        return cls(sites, about, embeddings)

    def files(self) -> dict[str, bytes]:
        return encoding.encode(self._sites, self.about)

    def packed(self) -> dict[str, str]:
        """Its files in base64, for where only JSON goes."""
        return {name: base64.b64encode(data).decode() for name, data in self.files().items()}

    def save(self, path: str | Path) -> None:
        """Write JSON and safetensors into the folder `path`. An earlier save stays whole until this one is."""
        storage.save(Path(path), self.files())

    def but(self, sites: Iterable[SitePolicy] | None = None, **about: object) -> "Policy":
        """A copy with other prompts as `sites`, or other fields of `about`."""
        return Policy(
            self._sites if sites is None else sites, self.about.model_copy(update=about), self._embeddings
        )

    def with_cost_weight(self, cost_weight: float, prices: Prices | None = None) -> "Policy":
        """This policy with another trade of accuracy against cost. Makes no call.

        What it has no forecast of cost for, such as a fixed action, stays as it is.

        Args:
            cost_weight: The accuracy, from 0 to 1, to give up for saving the cost of one typical call.
            prices: Measure cost in dollars at these prices. By default as in the run.
        """
        check_cost_weight(cost_weight)

        def turned(site: SitePolicy) -> SitePolicy:
            if not (site.chooser and isinstance(selector := site.chooser.selector, RewardModelSelector)):
                return site
            selector = replace(selector, cost_weight=cost_weight, prices=prices or selector.prices)
            return replace(site, chooser=replace(site.chooser, selector=selector))

        # One model's prices say nothing of a route's other models.
        weighing = {"cost_weight": cost_weight, "prices": None if _models_of(self._sites) else prices}
        tradeoff = self.about.tradeoff and self.about.tradeoff.model_copy(update=weighing)
        return self.but(map(turned, self._sites), tradeoff=tradeoff)

    def with_examples(self, examples: Examples, *, redact: Redact | None = None) -> "Policy":
        """This policy with corrections, which it shows before questions like theirs. Calls no model.

        The verdict does not cover them. `redact` is as in `tune`, and by default what the run was given.
        """
        if redact is None and self.about.redaction == "function":
            raise UsageError("This policy was tuned with a `redact` function. Give `with_examples` the same.")
        given, policy = as_examples(examples), self
        if self.about.embedder is None:
            embeddings = self._embeddings or default_embeddings(each.text for each in given)
            policy = Policy(
                self._sites,
                About.of(self.about.model, embeddings, True if redact is None else redact),
                embeddings,
            )
        redact = self.about.redaction != "none" if redact is None else redact
        return policy.but(corrected(policy._sites, given, partial(directions, policy.embeddings), redact))

    def with_rules(self, rules: Sequence[str], *, site: str | None = None) -> "Policy":
        """This policy with these rules in place of its own. The verdict does not cover them.

        Where it knows several prompts, `site` names one.
        """
        if not isinstance(rules, list | tuple) or not all(
            isinstance(each, str) and each.strip() for each in rules
        ):
            raise UsageError(f"`rules` is a list of sentences, not {rules!r:.60}.")
        if site is None and len(self._sites) > 1:
            raise UsageError(
                f"Name one of this policy's prompts as `site`: {[s.layout.site.name for s in self._sites]}."
            )
        named, new = (
            matching.sender_of(self._sites, "", site),
            tuple(Rule(text=each.strip()) for each in rules),
        )
        sites = zip(self._sites, self.sites, strict=True)
        return self.but(
            (replace(s, recipe=s.recipe.but(rules=new)) if own is named else s for own, s in sites),
            tradeoff=None,
        )

    def without(self, *, ids: Collection[str]) -> "Policy":
        """This policy, less the examples and corrections with these ids. Calls no model.

        The reference that a reply's metadata gives for an example will do for its id.
        """
        names = [ids] if isinstance(ids, str) else list(map(str, ids))
        if unknown := [name for name in names if not self.named(name)]:
            raise UsageError(f"This policy holds no example with the id {unknown[0]!r:.60}.")
        return self.but(each.without(names) for each in self._sites)

    def named(self, name: str) -> list[Stored]:
        """The examples that it holds under this id."""
        return [each for site in self._sites for each in site.stored if each.is_named(name)]

    def to_chat_prompt(self) -> ChatPromptTemplate:
        """Your prompt with this policy in it, which sends the same messages without this library.

        Raises:
            UsageError: A plain prompt cannot hold all of it. `tune(..., portable=True)` gives one that it can.
        """
        return chat_prompt(self.sites)

    def choose(self, message: str, *, site: str | None = None) -> Decision:
        """The decision for a last human message. `choose(text).prompt(text)` is what would be sent in its place.

        Args:
            message: The message, as the program's prompt would put it.
            site: Where the policy knows several prompts, the name of the one that sends it. By default the
                one whose wording it has, or else the one that gives the answer.
        """
        return self.choose_at(matching.sender_of(self.sites, message, site), message)

    def choose_at(self, site: SitePolicy, message: str) -> Decision:
        """The decision for one prompt, whatever the message looks like."""
        text = _to_embed(site, asked := site.layout.asked(message))
        return self._decide_at(site, asked, self.embeddings.embed_documents([text])[0] if text else ())

    def decide(self, asked: Sequence[Asked]) -> list[Decision]:
        """The decisions for a batch, which is embedded at once. Where that fails, all go out untouched."""
        found, known, new = self._look_up(asked)
        try:
            vectors = self.embeddings.embed_documents(new) if new else []
        except Exception as error:  # noqa: BLE001
            return _untouched_after(error) * len(asked)
        return self._decide(found, known, dict(zip(new, vectors, strict=True)))

    async def adecide(self, asked: Sequence[Asked]) -> list[Decision]:
        found, known, new = self._look_up(asked)
        try:
            vectors = await self.embeddings.aembed_documents(new) if new else []
        except Exception as error:  # noqa: BLE001
            return _untouched_after(error) * len(asked)
        return self._decide(found, known, dict(zip(new, vectors, strict=True)))

    @property
    def embeddings(self) -> Embeddings:
        """The embedder. Raises if the policy needs one that it was not given."""
        if self._embeddings is None:
            raise UsageError(
                f"This policy needs its embedder, {self.about.embedder}: use Policy.load(path, embeddings=...)."
            )
        return self._embeddings

    @property
    def needs_embeddings(self) -> bool:
        return any(each.vector_sizes for each in self.sites)

    @property
    def is_edited(self) -> bool:
        """Whether anything but an action changes a request."""
        return any(each.is_edited for each in self.sites)

    @property
    def chooser(self) -> Chooser | None:
        """The one that its prompts share."""
        return next((each.chooser for each in self.sites), None)

    @cached_property
    def models(self) -> set[str]:
        """The names that serving it needs in `models=`."""
        return _models_of(self.sites)

    @cached_property
    def edits_digest(self) -> str:
        """Names its changes, examples and routes in a journal, and so is part of that format."""
        return digest([each.identity for each in self.sites if each.is_edited])

    @cached_property
    def fingerprint(self) -> str:
        """Differs between policies that may choose differently. Stored evaluations know a policy by it."""
        if (chooser := self.chooser) is None:
            return digest([fixed_space(), self.edits_digest])
        selector = chooser.selector and chooser.selector.fingerprint
        return digest([chooser.space, selector, *[self.edits_digest] * self.is_edited])

    def __repr__(self) -> str:
        name = self.about.embedder or self.choose("").action.name
        return f"Policy({name!r})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        # The questions that it has served stay in this process.
        return {**vars(self), "_recent": OrderedDict()}

    def _look_up(self, asked: Sequence[Asked]) -> tuple[_Found, _Embedded, list[str]]:
        """The requests with their sites, the embeddings at hand, and the texts still to embed."""
        found = [(each, site := matching.find(self.sites, each), _to_embed(site, each)) for each in asked]
        texts = dict.fromkeys(text for _, _, text in found if text)
        known = {text: vector for text in texts if (vector := self._recent.get(text)) is not None}
        return found, known, [text for text in texts if text not in known]

    def _decide(self, found: _Found, known: _Embedded, fresh: _Embedded) -> list[Decision]:
        self._recent.update(fresh)
        while len(self._recent) > _REMEMBERED_EMBEDDINGS:
            self._recent.popitem(last=False)
        known |= fresh
        return [
            self._decide_at(site, asked, known.get(text, ())) if site else self._pass_over(asked)
            for asked, site, text in found
        ]

    def _decide_at(self, site: SitePolicy, asked: Asked, embedding: Sequence[float]) -> Decision:
        if sizes := site.vector_sizes - {len(embedding)}:
            raise UsageError(
                f"This policy was trained with the embedder {self.about.embedder}, whose vectors have "
                f"{sizes.pop()} numbers, not {len(embedding)}."
            )
        return site.decide(asked, embedding)

    def _pass_over(self, asked: Asked) -> Decision:
        if (text := matching.why_not_found(self.sites, asked)) and text not in self._warned:
            self._warned.add(text)
            warnings.warn(text, stacklevel=1)
        return UNTOUCHED


def checked_policy(given: Any, name: str = "policy") -> Policy:
    """The argument `name`, which is often given a run or a folder instead."""
    if not isinstance(given, Policy):
        folder = repr(str(given)) if isinstance(given, str | Path) else "folder"
        raise UsageError(
            f"`{name}` must be a Policy, not {type(given).__name__}. "
            f"Give `run.policy`, or Policy.load({folder}) for a saved one."
        )
    return given


def _to_embed(site: SitePolicy | None, asked: Asked) -> str:
    return text_to_embed(site.layout.question(asked)) if site and site.vector_sizes else ""


def _models_of(sites: Sequence[SitePolicy]) -> set[str]:
    return {name for each in sites if each.router for name in each.router.models}


def _untouched_after(error: Exception) -> list[Decision]:
    """An outage of the embedder is none of the model's. A mistake in setting it up is still raised."""
    if isinstance(error, AdaReasonError):
        raise error
    logging.getLogger(__name__).warning(
        "The embedder failed, so a request goes out untouched: %s", describe(error)
    )
    return [UNTOUCHED]
