"""A person accepts, edits or rejects each change of `tune`, also from one process to the next."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langchain_adareason import Budget, Policy, create_tuning_graph
from tests.support.helpdesk import desk, router, tickets
from tests.support.world import FunctionModel, WordEmbeddings

pytestmark = pytest.mark.slow

INPUT = {"examples": tickets(48, 0, {"tandem": "hire"}), "budget": Budget(calls=170), "change": "prompt"}
CONFIG = {"configurable": {"thread_id": "1"}}
RULE = "When a message says tandem, reply hire."


class Reviewer:
    """Builds the graph anew for each answer, as another process would."""

    def __init__(self):
        self.model, self.saver, self.questions = desk(alone=1), InMemorySaver(), []

    def graph(self):
        return create_tuning_graph(
            self.model, program=router, embeddings=WordEmbeddings(), checkpointer=self.saver
        )

    def run(self, answer, given=None, config=CONFIG):
        result = self.graph().invoke(given or {**INPUT, "review_changes": True}, config)
        while pauses := result.get("__interrupt__"):
            self.questions.append(question := pauses[0].value)
            result = self.graph().invoke(Command(resume=answer(question)), CONFIG)
        [site] = Policy.load(result["policy"], embeddings=WordEmbeddings()).sites
        return result["report"], [rule.text for rule in site.recipe.rules]


def test_accepting_every_change_is_the_run_without_review():
    reviewed, unreviewed = Reviewer(), Reviewer()
    report, rules = reviewed.run(lambda _: "accept")
    assert (report["summary"], rules) == ((alone := unreviewed.run(None, INPUT))[0]["summary"], alone[1])
    assert [each["candidate"]["rules"] for each in reviewed.questions] == [rules[:1], [rules[0], RULE]]
    assert reviewed.questions[1]["gain"] > 0
    assert len(reviewed.model.calls) == len(unreviewed.model.calls)


def test_a_rejected_change_is_neither_scored_nor_handed_back():
    report, rules = Reviewer().run(lambda _: "reject")
    assert (rules, report["is_withheld"], report["gain"]["value"]) == ([], True, 0)
    assert report["changes"][0]["description"] == f"{RULE} (rejected in review)"


@pytest.mark.parametrize(("mine", "is_kept"), [(f"Mind this. {RULE}", True), ("Be kind to all.", False)])
def test_the_verdict_is_of_the_edit_and_not_of_the_candidate(mine, is_kept):
    def answer(question):
        return {"rules": [mine]} if RULE in question["candidate"]["rules"] else "reject"

    report, rules = Reviewer().run(answer)
    assert (rules, report["is_withheld"]) == ([mine] * is_kept, not is_kept)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        ("yes", "no answer"),
        ({"rule": "x"}, "has no 'rule'"),
        ({"rules": "x"}, "cannot be used"),
        ({"count": 999}, "from 0 to"),
        ({"settings": {"temprature": 0}}, "none of the settings"),
        ({"settings": {"temperature": "hot"}}, "numbers from 0"),
        ({"descriptions": [{"field": "hour", "text": "On arrival."}]}, "no tool or field 'hour'"),
    ],
)
def test_a_bad_answer_is_named_and_asked_for_again(answer, error):
    graph = Reviewer().graph()
    graph.invoke({**INPUT, "review_changes": True}, CONFIG)
    assert error in graph.invoke(Command(resume=answer), CONFIG)["__interrupt__"][0].value["error"]
    assert "error" not in graph.invoke(Command(resume="accept"), CONFIG)["__interrupt__"][0].value


def test_a_fork_may_answer_otherwise():
    person = Reviewer()
    assert RULE in person.run(lambda _: "accept")[1]
    graph = person.graph()
    before = next(
        each
        for each in graph.get_state_history(CONFIG)
        if each.next == ("modifier",) and RULE in str(each.values["candidates"][:1])
    )
    [pause] = graph.invoke(None, before.config)["__interrupt__"]
    assert RULE in pause.value["candidate"]["rules"]
    assert person.run(lambda _: "reject", Command(resume="reject"))[1] == []


def test_earlier_gains_do_not_vouch_for_a_harmful_edit():
    def reply(messages, kwargs):
        return "unsure" if "pirate" in messages[0].text else usual(messages, kwargs)

    def answer(_):
        is_late = person.graph().get_state(CONFIG).values["progress"]["round"] > 1
        return {"rules": ["Talk like a pirate."]} if is_late else "accept"

    person, usual = Reviewer(), desk(alone=0.2, helped=0.7).reply
    person.model = FunctionModel(reply=reply)
    given = {
        "examples": tickets(100, 0, dict.fromkeys(["tandem", "vintage", "cargo", "racer"], "hire")),
        "review_changes": True,
    }
    report, rules = person.run(answer, given)
    assert any("edited in review" in change["description"] for change in report["changes"])
    assert (report["is_withheld"], rules, report["after"]["accuracy"]["value"]) == (True, [], 0)


def test_the_state_shows_failures_with_stand_ins():
    examples = [
        each.model_copy(update={"question": f"{each.text} kim{each.id}@corp.com"}) for each in tickets(20)
    ]
    person = Reviewer()
    person.model = desk(alone=0)
    (graph := person.graph()).invoke({**INPUT, "examples": examples, "review_changes": True}, CONFIG)
    failures = str(graph.get_state(CONFIG).values["failures"])
    assert ("Ticket" in failures, "corp.com" in failures) == (True, False)
