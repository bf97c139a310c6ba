"""How the policies, prompts and spaces in tests/fixtures/98084f2 are used. The release did just the same."""

import json
import warnings

from langchain.agents import create_agent

from langchain_adareason import (
    ActionSpace,
    AdaReasoner,
    AdaReasonerMiddleware,
    AdvCoT,
    Budget,
    Example,
    Policy,
    Prompts,
    train_policy,
)
from tests.support.world import WordEmbeddings, topic_examples

_ORCHARD, _RAILWAY = (example.text for example in topic_examples(2, start=500))
CONVERSATIONS = [
    [("human", _ORCHARD)],
    [("human", _RAILWAY)],
    [("human", topic_examples(1)[0].text)],
    [("system", "Be kind."), ("human", "Hello."), ("ai", "Hello!"), ("human", _RAILWAY)],
    [("human", Example(question="Case 7: count the pears?", choices=["six", "seven"], answer="B").text)],
    [("human", "Case 8: count the orchard {question}, {answer_form}, {unit} and {{x}}?")],
    [("human", "Riddle me this?")],
]
VARIABLES = {"unit": "crates {of} fruit"}


def _exchanges(server, ask):
    """The requests and the reply for each conversation. Calls made side by side arrive in any order."""
    exchanges = []
    for messages in CONVERSATIONS:
        server.requests.clear()
        reply = ask(messages)
        exchanges.append({"requests": _in_order(server.requests), "reply": reply.text})
    return exchanges


def _in_order(requests):
    """Without the limit's second name, which the release did not send."""
    for body in requests:
        assert body.pop("max_tokens", None) in {None, body.get("max_completion_tokens")}
    return sorted(requests, key=lambda body: json.dumps(body, sort_keys=True))


def use_policy(server, path):
    policy, model = Policy.load(path, embeddings=WordEmbeddings()), server.openai()
    agent = create_agent(model, [], middleware=[AdaReasonerMiddleware(policy)])
    return {
        "actions": [policy.choose(messages[-1][1]).action.name for messages in CONVERSATIONS],
        "model": _exchanges(server, AdaReasoner(model=model, policy=policy).invoke),
        "agent": _exchanges(server, lambda messages: agent.invoke({"messages": messages})["messages"][-1]),
    }


def use_prompts(server, path):
    prompts, model = Prompts.load(path), server.openai()
    chain = prompts.to_chat_prompt() | model
    return {
        "instruction": prompts.instruction,
        "history": [proposal.status for proposal in prompts.history],
        "model": _exchanges(server, AdvCoT(model=model, prompts=prompts, variables=VARIABLES).invoke),
        "template": _exchanges(server, lambda turns: chain.invoke({"question": turns[-1][1], **VARIABLES})),
    }


def use_space(server, path):
    server.requests.clear()
    options = {"embeddings": WordEmbeddings(), "budget": Budget(calls=24), "measure": False}
    with warnings.catch_warnings(action="ignore"):  # the budget is too small to learn from
        train_policy(server.openai(), topic_examples(8), space=ActionSpace.load(path), **options)
    return _in_order(server.requests)


USES = {"policy": use_policy, "prompts": use_prompts, "space": use_space}
FILES = {
    "policy": ["fixed", "fixed-template", "default", "extended", "examples", "own", "program", "reinforce"],
    "prompts": ["learned", "variables", "single", "vote", "best_of_n", "weighted_vote"],
    "space": ["default", "extended", "paper", "own"],
}
