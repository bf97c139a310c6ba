"""A policy: which action to take for each question."""

import base64
import logging
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, SupportsFloat, cast

from langchain_core.embeddings import Embeddings
from pydantic import ValidationError

from langchain_adareason import stored
from langchain_adareason.digest import digest
from langchain_adareason.errors import AdaReasonError, UsageError, first_problem
from langchain_adareason.models.budget import Prices
from langchain_adareason.models.faults import describe
from langchain_adareason.policy import storage
from langchain_adareason.policy.actions.selectors import RewardModelSelector
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.corrections import corrected
from langchain_adareason.policy.features.embedding import LocalEmbeddings, NoEmbeddings, embedder_name
from langchain_adareason.policy.features.pool import directions
from langchain_adareason.policy.features.question_rule import text_to_embed
from langchain_adareason.policy.reader import UNTOUCHED, Decision, Learned
from langchain_adareason.policy.tuned import Tuned, TunedSite
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.prompting.template import followed_by, quoted
from langchain_adareason.tasks.forms import choice_form
from langchain_adareason.tasks.privacy import Redact
from langchain_adareason.tasks.splits import Examples, as_examples

_REMEMBERED_EMBEDDINGS = 512
_Embedded = dict[str, Sequence[float]]


class Policy:
    """Chooses an action for each question. Get one from `tune`, `train_policy`, `Policy.load` or `Policy.fixed`."""

    def __init__(
        self,
        space: ActionSpace,
        learned: Learned | Tuned | None = None,
        *,
        embeddings: Embeddings | None = None,
        model: str | None = None,
    ) -> None:
        """Without `learned`, or without a selector in it, the policy always takes the space's baseline."""
        self.space = space
        self.learned = learned
        self.model = model
        """The model that it was trained with."""
        self._embeddings = embeddings
        # An agent asks about one question on every turn. Each use of this is atomic, so it needs no lock,
        # which could be neither pickled nor forked.
        self._recent: OrderedDict[str, Sequence[float]] = OrderedDict()
        if learned and embeddings and (name := embedder_name(embeddings)) != learned.embedder:
            raise UsageError(f"This policy was trained with the embedder {learned.embedder}, not {name}.")
        if learned and learned.is_local and embeddings is None:
            self._embeddings = LocalEmbeddings(learned.embedder)
        elif learned and learned.embedder == NoEmbeddings.model_name:
            self._embeddings = NoEmbeddings()

    @classmethod
    def fixed(cls, instruction: str = "", **settings: Any) -> Self:
        """Always append `instruction` and apply `settings`, such as `temperature`. Loads no embedder."""
        if settings.get("worked_examples"):
            raise UsageError("A fixed policy has no examples to show. Train one on ActionSpace.extended().")
        given = {name: value for name, value in settings.items() if value is not None}
        preset = {"template": followed_by(quoted(instruction)), **given}
        try:
            return cls(ActionSpace(presets={"fixed": preset}, baseline="fixed"))
        except ValidationError as error:
            raise UsageError(first_problem(error)) from error

    @classmethod
    def load(cls, path: str | Path | Mapping[str, str], *, embeddings: Embeddings | None = None) -> Self:
        """Open a saved policy, or the `policy` that the tuning graph returns.

        Pass `embeddings` if it was trained with an embedder of your own.
        """
        if isinstance(path, Mapping):
            with stored.opening("the policy", "this mapping"):
                space, learned, model = storage.decode(lambda name: base64.b64decode(path[name]))
        else:
            folder = storage.folder_of(Path(path))
            with stored.opening("the policy", folder):
                space, learned, model = storage.load(folder)
        return cls(space, learned, embeddings=embeddings, model=model)

    def files(self) -> dict[str, bytes]:
        return storage.encode(self.space, self.learned, self.model)

    def packed(self) -> dict[str, str]:
        """Its files in base64, for where only JSON goes."""
        return {name: base64.b64encode(data).decode() for name, data in self.files().items()}

    def save(self, path: str | Path) -> None:
        """Write JSON and safetensors into the folder `path`. An earlier save stays whole until this one is."""
        storage.save(Path(path), self.files())

    def without_choice(self, space: ActionSpace | None = None) -> "Policy":
        """A policy that always takes the baseline of `space`, by default this one's."""
        space = space or self.space
        if isinstance(self.learned, Tuned):
            return Policy(space, self.learned.untouched(), embeddings=self._embeddings, model=self.model)
        learned = self.learned and replace(
            self.learned, selector=None, reader=self.learned.reader.serving([space.baseline_action])
        )
        is_needed = space.baseline_action.needs_reader
        return Policy(space, learned if is_needed else None, embeddings=self._embeddings, model=self.model)

    def with_cost_weight(self, cost_weight: float, prices: Prices | None = None) -> "Policy":
        """This policy with another trade of accuracy against cost. Makes no call.

        Args:
            cost_weight: The accuracy, from 0 to 1, to give up for saving the cost of one typical episode.
            prices: Measure cost in dollars at these prices. By default as in training.
        """
        check_cost_weight(cost_weight)
        if isinstance(self.learned, Tuned):
            raise UsageError("A tuned policy has no cost weight to turn. Give `cost_weight` to `tune`.")
        if self.learned is None or not isinstance(self.learned.selector, RewardModelSelector):
            raise UsageError("Only a policy from the default learner has a cost weight to turn.")
        selector = self.learned.selector
        turned = replace(selector, cost_weight=cost_weight, prices=prices or selector.prices)
        return Policy(
            self.space, replace(self.learned, selector=turned), embeddings=self._embeddings, model=self.model
        )

    def with_examples(self, examples: Examples, *, redact: Redact | None = None) -> "Policy":
        """A tuned policy with corrections, which it shows before questions like theirs. Calls no model.

        The verdict does not cover them. `redact` is as in `tune`, and by default what that was given.
        """
        if not isinstance(self.learned, Tuned):
            raise UsageError(
                "Only a policy from `tune`, after a run that scored some examples, knows how to show them "
                "in your program's own form."
            )
        tuned = corrected(self.learned, as_examples(examples), partial(directions, self.embeddings), redact)
        return Policy(self.space, tuned, embeddings=self._embeddings, model=self.model)

    def choose(self, message: str, *, site: str | None = None) -> Decision:
        """The decision for a last human message. `choose(text).prompt(text)` is what would be sent in its place.

        Args:
            message: The message, as the program's prompt would put it.
            site: For a tuned policy with several prompts, the name of the one that sends it. By default the
                one whose wording it has, or else the one that gives the answer.
        """
        if isinstance(self.learned, Tuned):
            return self.choose_at(self.learned.sender_of(message, site), message)
        if site is not None:
            raise UsageError("Only a tuned policy has sites. This one treats every prompt alike.")
        return self.decide([Asked(message)])[0]

    def choose_at(self, site: TunedSite, message: str) -> Decision:
        """The decision of one site of a tuned policy, whatever the message looks like."""
        tuned, asked = cast("Tuned", self.learned), site.layout.asked(message)
        question = tuned.to_embed(asked, site)
        [vector] = [[]] if question is None else self.embeddings.embed_documents([text_to_embed(question)])
        return tuned.decide_at(site, asked, vector)

    def decide(self, asked: Sequence[Asked]) -> list[Decision]:
        """The decisions for a batch, which is embedded at once. Where that fails, all go out untouched."""
        texts, known, new = self._look_up(asked)
        try:
            vectors = self.embeddings.embed_documents(new) if new else []
        except Exception as error:  # noqa: BLE001
            return _untouched_after(error) * len(asked)
        return self._decide(asked, texts, known, dict(zip(new, vectors, strict=True)))

    async def adecide(self, asked: Sequence[Asked]) -> list[Decision]:
        texts, known, new = self._look_up(asked)
        try:
            vectors = await self.embeddings.aembed_documents(new) if new else []
        except Exception as error:  # noqa: BLE001
            return _untouched_after(error) * len(asked)
        return self._decide(asked, texts, known, dict(zip(new, vectors, strict=True)))

    @property
    def embeddings(self) -> Embeddings:
        """The embedder. Raises if the policy needs one that it was not given."""
        if self._embeddings is None:
            name = self.learned.embedder if self.learned else "none"
            raise UsageError(
                f"This policy needs its embedder, {name}: use Policy.load(path, embeddings=...)."
            )
        return self._embeddings

    @property
    def models(self) -> set[str]:
        """The names that serving it needs in `models=`."""
        return self.learned.models if isinstance(self.learned, Tuned) else set()

    @property
    def fingerprint(self) -> str:
        """Differs between policies that may choose differently."""
        return digest([self.space, self.learned.fingerprint if self.learned else None])

    def __repr__(self) -> str:
        return f"Policy({self.learned.embedder if self.learned else self.space.baseline_action.name!r})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        # The questions that it has served stay in this process.
        return {**vars(self), "_recent": OrderedDict()}

    def _look_up(self, asked: Sequence[Asked]) -> tuple[list[str | None], _Embedded, list[str]]:
        """The text to embed for each request, if any, the embeddings at hand, and the texts still to embed."""
        questions = [self.learned.to_embed(each) if self.learned else None for each in asked]
        texts = [None if question is None else text_to_embed(question) for question in questions]
        known = {text: found for text in texts if text and (found := self._recent.get(text)) is not None}
        return texts, known, [text for text in dict.fromkeys(texts) if text and text not in known]

    def _decide(
        self, asked: Sequence[Asked], texts: list[str | None], known: _Embedded, fresh: _Embedded
    ) -> list[Decision]:
        baseline = self.space.baseline_action
        if self.learned is None or not asked:
            questions = (each.question or each.message for each in asked)
            return [Decision(baseline, choice_form(q) if baseline.needs_form else None) for q in questions]
        self._recent.update(fresh)
        while len(self._recent) > _REMEMBERED_EMBEDDINGS:
            self._recent.popitem(last=False)
        known |= fresh
        return self.learned.decide(asked, [known[text] if text else () for text in texts], baseline)


def _untouched_after(error: Exception) -> list[Decision]:
    """An outage of the embedder is none of the model's. A mistake in setting it up is still raised."""
    if isinstance(error, AdaReasonError):
        raise error
    logging.getLogger(__name__).warning(
        "The embedder failed, so a request goes out untouched: %s", describe(error)
    )
    return [UNTOUCHED]


def check_cost_weight(cost_weight: float) -> None:
    """Raise unless it is a weight."""
    if not isinstance(cost_weight, SupportsFloat) or not 0 <= cost_weight < float("inf"):
        raise UsageError(f"`cost_weight` must be a number from 0 up, not {cost_weight!r}.")
