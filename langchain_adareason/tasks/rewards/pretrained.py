"""Rewards for free text, from a pretrained classifier that runs on this machine."""

import threading
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from langchain_adareason.errors import UsageError
from langchain_adareason.models.local.lock import LOADING
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.forms import infer_forms
from langchain_adareason.tasks.reading.choices import reference_letter
from langchain_adareason.tasks.reading.reply import without_thinking
from langchain_adareason.tasks.rewards.base import Grade, Reward
from langchain_adareason.tasks.rewards.calls import grade_whole
from langchain_adareason.tasks.rewards.output import graded_text

_MAX_TOKENS = 512
_MAX_CHARS_PER_TOKEN = 20  # spares tokenising what would be cut anyway


class _ClassifierReward(Reward):
    """Loads a sequence classifier once, and runs it for one thread at a time."""

    def __init__(self, model: str, field: str | None) -> None:
        self.model = model
        self.field = field
        self._lock = threading.Lock()  # a fast tokenizer cannot be shared between threads
        self._tokenizer: Any = None
        self._classifier: Any = None

    @property
    def name(self) -> str:
        return f"{type(self).__name__}(model={self.model!r}, field={self.field!r})"

    def prepare(self, examples: Sequence[Example]) -> Self:  # noqa: ARG002
        with self._lock:
            self._load()
        return self

    def grade(self, output: Any, example: Example) -> Grade:
        without_calls = example.model_copy(update={"tool_calls": None})
        return grade_whole(output, example, lambda answer: self._grade(answer, without_calls))

    def _grade(self, output: Any, example: Example) -> Grade:
        reply = without_thinking(graded_text(output, example, self.field))
        if not reply:
            return Grade(score=0.0, readable=False)
        with self._lock:
            self._load()
            return Grade(score=max(self._score(reply, each) for each in example.accepted()))

    @abstractmethod
    def _check(self, config: Any) -> None:
        """Raise `UsageError` if the model is of the wrong kind."""

    @abstractmethod
    def _score(self, reply: str, example: Example) -> float: ...

    def _load(self) -> None:
        if self._classifier is None:
            with LOADING:
                self._load_weights()

    def _load_weights(self) -> None:
        import torch
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        try:
            self._tokenizer = AutoTokenizer.from_pretrained(self.model)
            classifier = AutoModelForSequenceClassification.from_pretrained(self.model)
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise UsageError(
                f"Cannot load the reward model {self.model!r} ({cause}); "
                "check the name and the connection, or set model= to a local folder."
            ) from error
        self._check(classifier.config)
        self._classifier = classifier.to("cuda" if torch.cuda.is_available() else "cpu").eval()

    @property
    def _window(self) -> int:
        return min(int(self._tokenizer.model_max_length), _MAX_TOKENS)

    def _token_spans(self, text: str) -> list[tuple[int, int]]:
        encoded = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        return list(encoded["offset_mapping"])

    def _start(self, text: str, tokens: int) -> str:
        text = text[: tokens * _MAX_CHARS_PER_TOKEN]
        spans = self._token_spans(text)
        return text[: spans[tokens - 1][1]] if len(spans) > tokens else text

    def _end(self, text: str, tokens: int) -> str:
        text = text[-tokens * _MAX_CHARS_PER_TOKEN :]
        spans = self._token_spans(text)
        return text[spans[-tokens][0] :] if len(spans) > tokens else text

    def _logits(self, *texts: str) -> Any:
        import torch

        self._tokenizer.truncation_side = "left"  # a reply's answer is at its end
        inputs = self._tokenizer(
            *texts, truncation="only_first", max_length=self._window, return_tensors="pt"
        )
        with torch.inference_mode():
            return self._classifier(**inputs.to(self._classifier.device)).logits[0].float()


class EntailmentReward(_ClassifierReward):
    """The probability that the reply entails "The answer is <reference>.".

    Args:
        model: A natural language inference model: a Hugging Face name or a folder.
        field: The field of a structured output that holds the answer.
    """

    def __init__(self, model: str = "facebook/bart-large-mnli", field: str | None = None) -> None:
        super().__init__(model, field)

    def _check(self, config: Any) -> None:
        if _entailment_index(config) is None:
            raise UsageError(
                f"{self.model!r} has no entailment label, only {list(config.id2label.values())[:5]}; "
                'set model= to an inference model such as "facebook/bart-large-mnli".'
            )

    def _score(self, reply: str, example: Example) -> float:
        reference = self._start(_reference_text(example), self._window // 2).rstrip(".")
        logits = self._logits(self._end(reply, self._window), f"The answer is {reference}.")
        return float(logits.softmax(-1)[_entailment_index(self._classifier.config)])


class PreferenceReward(_ClassifierReward):
    """The reward of the AdaReasoner paper, section 3.2: a preference model rates one statement.

    The statement says that the reply to the question matches the reference. The paper does not say
    how the logit becomes a reward between 0 and 1; here it is the sigmoid.

    Args:
        model: A reward model with one logit: a Hugging Face name or a folder.
        field: The field of a structured output that holds the answer.
    """

    def __init__(
        self, model: str = "OpenAssistant/reward-model-deberta-v3-large-v2", field: str | None = None
    ) -> None:
        super().__init__(model, field)

    def _check(self, config: Any) -> None:
        if config.num_labels != 1:
            raise UsageError(
                f"{self.model!r} has {config.num_labels} outputs; set model= to a reward model with one."
            )

    def _score(self, reply: str, example: Example) -> float:
        quarter = self._window // 4
        before = f"For {self._end(example.text, quarter)}, the generated answer"
        after = f"matches the ground truth {self._start(_reference_text(example), quarter)} and is correct"
        room = self._window - len(self._tokenizer(f"{before} {after}")["input_ids"])
        return float(self._logits(f"{before} {self._end(reply, max(room, 1))} {after}").sigmoid()[0])


def _entailment_index(config: Any) -> int | None:
    return next((int(i) for i, label in config.id2label.items() if label.lower().startswith("entail")), None)


def _reference_text(example: Example) -> str:
    """The reference, with a choice spelled out: its letter alone means nothing to a classifier."""
    [form] = infer_forms([example])
    letter = reference_letter(example.answer_text, form.options) if form.kind == "choice" else None
    return form.options[ord(letter) - ord("A")] if letter else example.answer_text.strip()
