"""A service of a folder's policies and prompts. As a script, it needs only the serving install."""

import json
import sys
import warnings
from pathlib import Path

if __name__ == "__main__":
    # Last, so that an installed package comes before the checkout's.
    sys.path.append(str(Path(__file__).parents[2]))
    sys.modules.update(dict.fromkeys(sys.argv[2:]))

from langchain.agents import create_agent

import langchain_adareason
from langchain_adareason import AdaReasoner, AdaReasonerMiddleware, AdvCoT, Policy, Prompts
from langchain_adareason.errors import UsageError
from tests.support.helpdesk import SYSTEM, tickets
from tests.support.world import FunctionModel, WordEmbeddings, topic_examples

QUESTIONS = [*(f"Message: {e.text}" for e in tickets(5, 500)), *(e.text for e in topic_examples(4, 500))]
TRAINING = ("tune", "train_policy", "optimize_prompt", "evaluate", "create_adv_cot_graph")


def requests_of(path):
    # A reply with an object in it, which votes must mend to read.
    model = FunctionModel(reply=lambda *_: "{'total': 4,}")
    if path.name.startswith("prompts"):
        served = [AdvCoT(model=model, prompts=Prompts.load(path), variables={"unit": "crates"}).invoke]
    else:
        is_own = "WordEmbeddings" in (path / "policy.json").read_text()
        policy = Policy.load(path, embeddings=WordEmbeddings() if is_own else None)
        policy = policy.with_examples(tickets(1, 500)) if "tuned" in path.name else policy
        agent = create_agent(model, middleware=[AdaReasonerMiddleware(policy)])
        served = [
            AdaReasoner(model=model, policy=policy).invoke,
            lambda turns: agent.invoke({"messages": turns}),
        ]
    for ask in served:
        for question in QUESTIONS:
            ask([("system", SYSTEM), ("human", question)])
    return sorted(repr([[m.text for m in messages], kwargs]) for messages, kwargs in model.calls)


def requests(folder):
    paths = [*folder.glob("policy-*"), *folder.glob("prompts-*")]
    with warnings.catch_warnings(action="ignore"):
        return {path.name: requests_of(path) for path in paths}


def refusal(name):
    try:
        getattr(langchain_adareason, name)()
    except UsageError as error:
        return str(error)


if __name__ == "__main__":
    refusals = {name: refusal(name) for name in TRAINING}
    json.dump({"requests": requests(Path(sys.argv[1])), "refusals": refusals}, sys.stdout)
