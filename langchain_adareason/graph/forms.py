"""What the graph's input has under every preset. It is also the form in Studio."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from langgraph.channels import EphemeralValue
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from typing_extensions import TypedDict

from langchain_adareason.errors import UsageError, first_problem
from langchain_adareason.graph.folder import Folder
from langchain_adareason.graph.run import Run
from langchain_adareason.models.budget import Budget
from langchain_adareason.models.gate import DEFAULT_CONCURRENCY
from langchain_adareason.runs.verdict import DEFAULT_MARGIN
from langchain_adareason.tasks.demo import demo_examples
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.files import load_examples
from langchain_adareason.tasks.splits import Examples

RewardName = Literal["rule", "entailment", "deberta", "judge"]

_DEMO_EXAMPLES = 40
_DEMO_BUDGET = Budget(calls=120)
_DATASET_KEYS = {"examples", "test_examples"}


class RunSettings(BaseModel):
    """The settings of any run that ends in a verdict."""

    model_config = ConfigDict(extra="forbid")

    budget: Budget | None = Field(default=None, description="Caps on the whole run. By default 400 calls.")
    seed: int = Field(default=0, ge=0, description="Fixes the split and the order of the examples.")
    margin: float = Field(
        default=DEFAULT_MARGIN, ge=0, lt=1, description='The loss of accuracy that "cheaper" must rule out.'
    )
    max_concurrency: int = Field(default=DEFAULT_CONCURRENCY, ge=1, description="Most model calls at once.")

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        """LangGraph neither validates a graph's input nor fills in its defaults."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UsageError(first_problem(error)) from error


class RunForm(RunSettings):
    """The settings, with the examples."""

    examples: list[Example] = Field(
        default_factory=list,
        description="Questions with answers. In Studio, leave it empty for a small demo set.",
    )
    data_file: str | None = Field(default=None, description="Or a file of them, in the graph's folder.")
    test_examples: list[Example] = Field(
        default_factory=list,
        description="Take the verdict on these. By default, on examples not yet learned from.",
    )

    confirm: bool = Field(default=False, description="Pause before the first call, to approve the estimate.")
    save_to: str | None = None

    @property
    def needs_examples(self) -> bool:
        return True

    @property
    def reviews_result(self) -> bool:
        return False

    def destination(self, folder: Folder) -> Path | None:
        """Where to save the result. Raises for a place that the caller may not write to."""
        return folder.path(self.save_to) if self.save_to else None

    def recorded(self, folder: Folder) -> dict[str, Any]:  # noqa: ARG002
        """What to keep of it in the journal, besides the examples."""
        return {"form": self}

    @abstractmethod
    def arguments(self, given: dict[str, Any], record: Mapping[str, Any]) -> dict[str, Any]:
        """The options of the preset's function, with its `model`, from those `given` to the graph and this form."""

    def prepare(self, run: Run[Any]) -> None:
        """Tell a run what its function's options do not."""

    def save(self, run: Run[Any], result: Any, path: Path) -> None:
        run.save(result, path)

    @classmethod
    def read(
        cls, state: Mapping[str, Any], folder: Folder, *, has_demo: bool
    ) -> tuple[Self, Examples, Examples | None]:
        """The form in a graph's state, and beside it the examples and test examples as they were given."""
        given = {name: state[name] for name in cls.model_fields if state.get(name) is not None}
        form = cls.checked({name: value for name, value in given.items() if name not in _DATASET_KEYS})
        if given.get("examples") and form.data_file:
            raise UsageError("Give `examples` or `data_file`, not both.")
        examples = load_examples(folder.path(form.data_file)) if form.data_file else given.get("examples")
        if not examples and form.needs_examples:
            if not has_demo:
                raise UsageError("The graph's input needs `examples` or a `data_file`.")
            examples, form.budget = demo_examples(_DEMO_EXAMPLES), form.budget or _DEMO_BUDGET
        return form, examples or [], given.get("test_examples") or None

    @classmethod
    def added_to(cls, state: type) -> Any:
        """`state` with the form's fields, which last one step.

        So no later checkpoint holds the set of examples, and nothing lingers into the next run. The first node reads
        them as a plain dict, so that it can name what is wrong with them.
        """
        fields = dict.fromkeys(cls.model_fields, Annotated[Any, EphemeralValue])
        return TypedDict("_State", {**fields, **state.__annotations__}, total=False)  # type: ignore[operator]
