"""The graph's state, which is plain JSON. Whole examples and replies are in the run's journal."""

from typing import Any, Literal

from typing_extensions import TypedDict

Node = Literal["generator", "discriminator", "proposer", "modifier", "review", "verifier"]


class Output(TypedDict, total=False):
    """What a run returns."""

    finished: bool
    policy: dict[str, str] | None
    """For `Policy.load`. None if a person rejected the estimate or the policy."""
    prompts: dict[str, Any]
    """In place of the policy, from adv-CoT."""
    report: dict[str, Any]


class State(Output, total=False):
    """Where a run stands."""

    progress: dict[str, Any]
    """The run's id, the node that is next, and what its preset needs to go on."""
    failures: list[dict[str, Any]]
    """What the policy so far gets wrong, by kind."""
    candidates: list[dict[str, Any]]
    """The changes that could be tried now. The first is next."""
    changes: list[dict[str, Any]]
    """Those that were tried, and what became of them."""
