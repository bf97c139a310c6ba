"""The library's own overheads, with simulated models. Name benchmarks as arguments to run only those."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, wraps
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import HumanMessage, SystemMessage

from benchmarks.common import print_row
from benchmarks.house_rules import house_rules
from langchain_adareason import (
    ActionSpace,
    AdaReasoner,
    Budget,
    Prices,
    load_examples,
    optimize_prompt,
    train_policy,
)
from langchain_adareason.papers.adareasoner.learners.bayesian import BayesianLearner
from tests.support.advice_world import advice_world
from tests.support.helpdesk import SYSTEM, desk, tickets, tuned
from tests.support.server import LoopbackServer, prompt_of
from tests.support.world import FunctionModel, WordEmbeddings, answer_with, topic_examples

_EMBEDDINGS = DeterministicFakeEmbedding(size=384)


def _model() -> FunctionModel:
    return FunctionModel(reply=lambda messages, _: answer_with(0.4, messages[-1].text))


def _seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _learner_seconds(work: Callable[[], Any]) -> tuple[float, float]:
    """The wall time of `work`, and the CPU time inside the learner."""
    spent = []

    def timed(method: Any) -> Any:
        @wraps(method)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            started = time.thread_time()
            result = method(*args, **kwargs)
            spent.append(time.thread_time() - started)
            return result

        return wrapper

    with ExitStack() as stack:
        for name in ("__init__", "ask", "tell", "selector"):
            stack.enter_context(patch.object(BayesianLearner, name, timed(getattr(BayesianLearner, name))))
        return _seconds(work), sum(spent)


def learner_time() -> None:
    for count, calls in ((100, 400), (1000, 4000)):
        options: dict[str, Any] = {
            "space": ActionSpace.paper(),
            "budget": Budget(calls=calls),
            "embeddings": _EMBEDDINGS,
        }
        _, cpu = _learner_seconds(lambda: train_policy(_model(), topic_examples(count), **options))  # noqa: B023
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print_row(
            [
                f"Learner's CPU time, {count} examples, {calls} calls",
                f"{cpu:.1f} s; process peak {peak:.0f} MB",
            ]
        )


def serving() -> None:
    model = _model()
    smart = AdaReasoner(
        model=model, policy=train_policy(model, topic_examples(100), embeddings=_EMBEDDINGS).learned
    )
    extra = [
        _seconds(lambda q=e.text: smart.invoke(q))
        - _seconds(lambda q=e.text: (model.invoke(q), _EMBEDDINGS.embed_query(q)))
        for e in topic_examples(500, start=100)
    ]
    print_row(["Serving, beyond the call and one embedding", f"{1000 * median(extra):.2f} ms"])


def tuning_time() -> None:
    """All of the process's CPU time, so the simulated model's and LangChain's too. The journal is on disk."""
    for count in (100, 10_000):
        model, examples = desk(), tickets(count, house_rules=house_rules(12, seed=0))
        with tempfile.TemporaryDirectory() as folder:
            started = time.process_time()
            tuned(model, examples, embeddings=WordEmbeddings(384), run_dir=folder)
            seconds = time.process_time() - started
        print_row([f"CPU time of `tune`, {count:,} examples, {len(model.calls)} calls", f"{seconds:.1f} s"])


def logs() -> None:
    """Loading LangSmith's runs, one in a hundred with a thumb, and a whole `tune` on them."""
    priced = Budget(
        calls=400, prices=Prices(input=9, output=9), prices_by_model={"mini": Prices(input=1, output=1)}
    )
    ways = {
        "with a teacher": {"teacher": desk(alone=1)},
        "choosing a model": {
            "models": {"mini": desk()},
            "change": "model",
            "max_loss": 0.02,
            "budget": priced,
        },
    }
    for count, (way, options) in product((2000, 20_000), ways.items()):
        runs = (
            {
                "id": each.id,
                "run_type": "chain",
                "inputs": {"question": each.text},
                "outputs": {"output": each.answer},
            }
            | {"feedback_stats": {"user_score": {"avg": 1.0}} if number % 100 == 0 else {}}
            for number, each in enumerate(tickets(count))
        )
        started, found = time.process_time(), load_examples(runs, feedback="user_score")
        labelled, rest = ([each for each in found if each.is_labelled == side] for side in (True, False))
        tuned(desk(), labelled, unlabelled=rest, embeddings=WordEmbeddings(384), **options)
        seconds, peak = (
            time.process_time() - started,
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        )
        print_row([f"CPU time for {count:,} logs, {way}", f"{seconds:.1f} s; process peak {peak:.0f} MB"])


def tuned_serving(stored: int = 10_000) -> None:
    embeddings, model = WordEmbeddings(384), FunctionModel(reply=lambda *_: "repairs")
    policy = tuned(desk(), tickets(stored), embeddings=embeddings).learned
    [site], smart = policy.sites, AdaReasoner(model=model, policy=policy)
    extra = []
    for example in tickets(500, start=stored):
        request = [SystemMessage(SYSTEM), HumanMessage(f"Message: {example.text}")]
        bare = _seconds(partial(model.invoke, request)) + _seconds(
            partial(embeddings.embed_query, example.text)
        )
        extra.append(_seconds(partial(smart.invoke, request)) - bare)
    what = f"Serving {site.recipe.examples} of {len(site.pool.examples):,}, beyond the call and one embedding"
    print_row([what, f"{1000 * median(extra):.2f} ms"])


def concurrency() -> None:
    def slowly(body: Any) -> str:
        time.sleep(0.2)
        return answer_with(0.4, prompt_of(body))

    with LoopbackServer(slowly) as server:
        model = server.openai()
        model.invoke("Case 0")
        timings = [
            _learner_seconds(
                lambda n=n: train_policy(
                    model, topic_examples(100), embeddings=_EMBEDDINGS, max_concurrency=n
                )
            )
            for n in (1, 16)
        ]
    one, sixteen = (wall - learner for wall, learner in timings)
    print_row(["Training at concurrency 16 against 1, at 200 ms a call", f"{one / sixteen:.1f} times faster"])


def checkpoints() -> None:
    for objective in ("default", "paper"):
        with tempfile.TemporaryDirectory() as folder:
            options: dict[str, Any] = {
                "budget": Budget(calls=2000),
                "objective": objective,
                "run_dir": folder,
            }
            optimize_prompt(advice_world(with_advice=0.35), topic_examples(1000), **options)
            sizes = [
                Path(folder, f"{name}.sqlite").stat().st_size / 1e6 for name in ("checkpoints", "journal")
            ]
        print_row(
            [
                f"adv-CoT ({objective}), 3 rounds on 1,000 examples",
                "checkpoints {:.1f} MB, journal {:.1f} MB".format(*sizes),
            ]
        )


def importing() -> None:
    ours, theirs = (
        min(
            _seconds(lambda code=code: subprocess.run([sys.executable, "-c", code], check=True))
            for _ in range(3)
        )
        for code in ("import langchain_adareason", "import langchain.agents")
    )
    print_row(
        ["Import, against `import langchain.agents`", f"{ours / theirs:.1f} times as long ({ours:.1f} s)"]
    )


if __name__ == "__main__":
    benchmarks = (
        logs,
        tuning_time,
        tuned_serving,
        learner_time,
        serving,
        concurrency,
        checkpoints,
        importing,
    )
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
