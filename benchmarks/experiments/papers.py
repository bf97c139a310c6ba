"""The experiments: which rows run on which sets. The first row is the one that the others are compared with."""

from dataclasses import dataclass

from benchmarks.experiments import methods as m


@dataclass(frozen=True)
class Experiment:
    """Sets are named by their JSON Lines files."""

    rows: dict[str, m.Method]
    sets: tuple[str, ...]
    test_sets: tuple[str, ...] = ()
    """Test on these, rather than on the rest of `sets`."""
    each_set_apart: bool = False
    """Learn on each set by itself, rather than on their mix."""
    training_examples: int = 100
    shows_settings: bool = False
    """Tabulate the last row's settings on right and wrong answers."""


_MIX = ("metaphor", "truthfulqa", "mmlu_math", "logiqa")
# These stand in for the paper's BRIGHTER, StepGame and CRoW, and for its GPQA, MMLU chemistry and MedExQA.
_UNSEEN = ("csqa", "strategyqa", "svamp")
_KNOWLEDGE = ("arc_challenge", "openbookqa", "strategyqa", "boolq")
_TWELVE = (
    "csqa", "strategyqa", "openbookqa", "arc_challenge", "sports", "boolq",
    "last_letters", "coin_flip", "gsm8k", "svamp", "aqua", "multiarith",
)  # fmt: skip


def _on_each(rows: dict[str, m.Method], *sets: str) -> Experiment:
    return Experiment(rows, sets, each_set_apart=True)


EXPERIMENTS = {
    "adareasoner-main": Experiment(m.POLICY_BASELINES | m.POLICIES, _MIX),
    "adareasoner-curve": Experiment(m.STEP_BY_STEP | m.CURVE, _MIX, training_examples=max(m.CURVE_SIZES)),
    "adareasoner-unseen": Experiment(m.POLICY_BASELINES | m.POLICIES, _MIX, _UNSEEN),
    "adareasoner-knowledge": Experiment(m.POLICY_BASELINES | m.POLICIES, _KNOWLEDGE),
    "adareasoner-settings": Experiment(
        {"AdaReasoner, paper": m.POLICIES["AdaReasoner, paper"]}, _MIX, shows_settings=True
    ),
    "adareasoner-ablations": Experiment(m.POLICY_ABLATIONS, _MIX),
    "adareasoner-transfer": Experiment(m.POLICIES | m.POLICY_TRANSFER, _MIX),
    "adv-cot-main": _on_each(m.PROMPT_BASELINES | m.PROMPTS, *_TWELVE),
    "adv-cot-modules": _on_each(
        m.ADV_COT | m.MODULES, "arc_challenge", "sports", "boolq", "last_letters", "aqua"
    ),
    "adv-cot-parts": _on_each(m.ADV_COT | m.PARTS, "aqua", "last_letters", "arc_challenge"),
    "adv-cot-verifier": _on_each(m.PICKING, "openbookqa", "coin_flip", "last_letters", "aqua"),
    "adv-cot-rounds": _on_each(m.STEP_BY_STEP | m.ROUNDS, "multiarith", "arc_challenge", "sports"),
    "adv-cot-temperature": _on_each(m.TEMPERATURES, "aqua", "arc_challenge"),
    "adv-cot-transfer": _on_each(
        m.STEP_BY_STEP | m.ADV_COT | m.PROMPT_TRANSFER, "aqua", "last_letters", "sports"
    ),
}
