"""adv-CoT as a graph of its own, whose edges are the arrows of the paper's Figure 2."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer
from pydantic import Field

from langchain_adareason.errors import UsageError
from langchain_adareason.graph.build import build_graph
from langchain_adareason.graph.folder import Folder
from langchain_adareason.graph.forms import RewardName, RunForm
from langchain_adareason.graph.run import Run
from langchain_adareason.graph.sources import FromInput
from langchain_adareason.graph.threads import Graph, GraphRuns
from langchain_adareason.models.names import named_model
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adv_cot.preset import ADV_COT
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.papers.adv_cot.settings import ModelNames, PromptSettings
from langchain_adareason.runs.inputs import Inputs, ProgramFactory
from langchain_adareason.tasks.rewards.judge import JudgeReward
from langchain_adareason.tasks.rewards.prepare import RewardLike


class GraphInput(PromptSettings, RunForm):
    """Optimise a prompt on labelled examples."""

    save_to: str | None = Field(
        default=None, description="Also save the prompts as this JSON file, in the graph's folder."
    )
    reward: RewardName | None = Field(
        default=None,
        description="How answers are graded. By default by rule; judge uses the discriminator's model.",
    )

    def arguments(self, given: dict[str, Any], record: Mapping[str, Any]) -> dict[str, Any]:  # noqa: ARG002
        if self.reward == "judge":
            given["reward"] = JudgeReward(named_model(given["discriminator"] or given["model"]))
        elif self.reward:
            given["reward"] = self.reward
        return given | {name: getattr(self, name) for name in PromptSettings.model_fields}

    def destination(self, folder: Folder) -> Path | None:
        """A server's folder also holds its code and its settings, which no caller may replace."""
        path, name = super().destination(folder), self.save_to
        if path and folder.root is not None:
            if path.suffix != ".json":
                raise UsageError(f"`save_to` must end in .json, unlike {name!r:.200}.")
            try:
                if path.exists():
                    Prompts.load(path)
            except UsageError:
                raise UsageError(f"{name!r:.200} holds something other than prompts, so it stays.") from None
        return path

    def save(self, run: Run[Any], result: Any, path: Path) -> None:  # noqa: ARG002
        result.prompts.save(path)


def create_adv_cot_graph(
    model: AnyRunnable | str,
    *,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    discriminator: AnyRunnable | str | None = None,
    proposer: AnyRunnable | str | None = None,
    modifier: AnyRunnable | str | None = None,
    program: ProgramFactory | None = None,
    inputs: Inputs | None = None,
    reward: RewardLike = None,
    allow_tools: bool = False,
    tool_results: Mapping[str, Any] | None = None,
    redact: Callable[[str], str] | bool = True,
    stop_when: Callable[[Prompts], bool] | None = None,
    folder: str | Path | None = None,
) -> Graph:
    """The graph that `optimize_prompt` runs. Its input is `examples`, `budget`, `seed` and other `PromptSettings`.

    Args:
        model: The generator, and each role not given. With a name, the graph's context can name other models.
        checkpointer: Makes the run resumable, with `invoke(None, config)`.
        store: Keeps the examples and replies. By default, the checkpointer's own SQLite or Postgres database.
        discriminator: Judges answers, and becomes the verifier.
        proposer: Advises from the hard cases.
        modifier: Rewrites prompts. By default the proposer's model.
        program: Builds your chain or agent around a chat model.
        inputs: Makes the program's input from an example, where that cannot be inferred.
        reward: Grades the program's output. By rule, unless given.
        allow_tools: Consent to running the program's tools many times.
        tool_results: By a tool's name, a value or a function of the call's arguments. That tool does not run.
        redact: Rewrites each text of an example that is stored. By default private values get stand-ins.
        stop_when: Asked after each candidate. True ends the rounds.
        folder: Refuse any path outside this one. Give it wherever others can call the graph.
    """
    options = {
        "model": model,
        "discriminator": discriminator,
        "proposer": proposer,
        "modifier": modifier,
        "program": program,
        "inputs": inputs,
        "reward": reward,
        "allow_tools": allow_tools,
        "tool_results": tool_results,
        "redact": redact,
        "stop_when": stop_when,
    }
    source = FromInput(ADV_COT, GraphInput, ModelNames, options, Folder(folder), GraphRuns(checkpointer))
    return build_graph(source, checkpointer, store)
