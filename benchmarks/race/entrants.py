"""Who races. Each entrant learns once, in its own folder, and then answers questions."""

import json
import subprocess
import venv
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_openai import ChatOpenAI

from benchmarks.race.endpoint import Ledger
from langchain_adareason import AdaReasoner, AdvCoT, Budget, Example, optimize_prompt, train_policy
from langchain_adareason.baselines import cot
from langchain_adareason.errors import RunStoppedError

CONCURRENCY = 8


@dataclass(frozen=True, kw_only=True)
class Track:
    """What all entrants share."""

    url: str
    ledger: Ledger
    model: str
    max_tokens: int
    training: list[Example]
    folder: Path

    def chat_model(self, lane: str) -> ChatOpenAI:
        return ChatOpenAI(
            model=self.model,
            base_url=f"{self.url}/{lane}/v1",
            api_key="none",
            temperature=0,
            max_tokens=self.max_tokens,
            max_retries=0,
        )


@dataclass(frozen=True)
class Ours:
    """Resumes from its own journal."""

    learn: Callable[[BaseChatModel, list[Example], Budget, Path], Callable[[BaseChatModel], BaseChatModel]]

    def answer(self, track: Track, name: str, calls: int, split: str, questions: Sequence[str]) -> list[str]:
        learning = track.chat_model(f"{name}/learning")
        wrap = self.learn(learning, track.training, Budget(calls=calls), track.folder / name)
        replies = wrap(track.chat_model(f"{name}/{split}")).batch(
            list(questions), {"max_concurrency": CONCURRENCY}
        )
        return [str(reply.text) for reply in replies]


@dataclass(frozen=True)
class Peer:
    """A script in `peers/`, in an environment of its own. It resumes by starting again on remembered replies."""

    script: str
    requirements: tuple[str, ...]

    def answer(self, track: Track, name: str, calls: int, split: str, questions: Sequence[str]) -> list[str]:
        learned, outputs = track.folder / name / "learned.json", track.folder / name / "outputs.json"
        if not learned.exists():
            track.ledger.restart(f"{name}/learning")
            faults = track.ledger.faults
            self._run(
                track,
                lane=f"{name}/learning",
                learned=learned,
                instruction=cot(track.chat_model("unused")).prompts.instruction,
                calls=calls,
                training=[{"id": e.id, "question": e.text, "answer": e.answer} for e in track.training],
            )
            # Both peers swallow errors, and would go on with a weaker result.
            if track.ledger.faults > faults:
                learned.unlink()
                raise RunStoppedError(f"The model's server failed while {name} learned. Run it again.")
        self._run(track, lane=f"{name}/{split}", learned=learned, questions=questions, outputs=outputs)
        return json.loads(outputs.read_bytes())

    def _run(self, track: Track, **job: Any) -> None:
        job |= {
            "url": track.url,
            "model": track.model,
            "max_tokens": track.max_tokens,
            "concurrency": CONCURRENCY,
        }
        command = [self._python(track.folder), Path(__file__).with_name("peers") / self.script]
        subprocess.run(command, input=json.dumps(job, default=str), text=True, check=True)

    def _python(self, folder: Path) -> Path:
        environment = folder / "environments" / Path(self.script).stem
        python, ready = environment / "bin" / "python", environment / "ready"
        if not ready.exists():
            venv.create(environment, with_pip=True, symlinks=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", *self.requirements], check=True)
            ready.touch()
        return python


def _adareasoner(model: BaseChatModel, examples: list[Example], budget: Budget, folder: Path) -> Any:
    policy = train_policy(model, examples, budget=budget, run_dir=folder).policy
    return lambda serving: AdaReasoner(model=serving, policy=policy)


def _adv_cot(model: BaseChatModel, examples: list[Example], budget: Budget, folder: Path) -> Any:
    prompts = optimize_prompt(model, examples, budget=budget, run_dir=folder).prompts
    return lambda serving: AdvCoT(model=serving, prompts=prompts)


ENTRANTS: dict[str, Ours | Peer] = {
    "step-by-step": Ours(lambda *_: cot),
    "adareasoner": Ours(_adareasoner),
    "adv-cot": Ours(_adv_cot),
    "dspy-bootstrap": Peer("run_dspy.py", ("dspy==3.4.1",)),
    "gepa": Peer("run_gepa.py", ("gepa==0.1.4", "openai")),
}
