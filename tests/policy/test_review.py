"""A saved policy can be read, edited by hand, compared, and taken away as a plain prompt."""

import json

import pytest
from langchain_core.load import dumps, loads
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder

from langchain_adareason import AdaReasoner, Budget, Example, Policy
from langchain_adareason.errors import UsageError
from langchain_adareason.policy.difference import differences
from tests.support.helpdesk import desk, router, shown_in, tickets, tuned
from tests.support.world import WordEmbeddings

SMALL = Budget(calls=100)


@pytest.fixture(scope="module")
def policy():
    rows = [
        *tickets(39),
        Example(question="Ticket 39 rental 自転車 café", answer="hire", id="kim@corp.example"),
    ]
    return tuned(desk(), rows, budget=SMALL).policy.with_rules(["Lies alles zweimal. 丁寧に。"])


def sent(policy, question, program=router, **inputs):
    model = desk()
    reply = program(AdaReasoner(model=model, policy=policy)).invoke({"question": question, **inputs})
    return model.calls[-1][0], reply


def edited(policy, folder, old, new, **options):
    policy.save(folder)
    file = folder / "policy.json"
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new, 1), encoding="utf-8-sig")
    return Policy.load(folder, **{"embeddings": WordEmbeddings()} | options)


def line_of(example):
    return json.dumps({"id": example.id, "question": example.text, "reply": example.answer})


def test_each_example_and_rule_is_one_line_in_its_own_script_and_in_order(policy, tmp_path):
    policy.save(tmp_path)
    lines = [line.strip(" ,") for line in (tmp_path / "policy.json").read_text(encoding="utf-8").splitlines()]
    assert [line for line in lines if line.startswith('{"id": "t')] == list(map(line_of, tickets(39)))
    assert {'"Lies alles zweimal. 丁寧に。"'} < set(lines)
    assert ("自転車 café" in str(lines), "corp.example" in str(lines), len(lines) < 90) == (True, False, True)
    assert Policy.load(tmp_path, embeddings=WordEmbeddings()).fingerprint == policy.fingerprint


def test_a_reply_that_is_edited_by_hand_is_shown_and_is_the_label(policy, tmp_path):
    [example] = tickets(1, 5)
    changed = edited(policy, tmp_path, line_of(example), line_of(example).replace("repairs", "hire"))
    assert [(each.shown.reply, each.label) for each in changed.named("t5")] == [("hire", "hire")]
    assert differences(policy, changed) == [
        ("-", f"example t5: {example.text} → repairs"),
        ("+", f"example t5: {example.text} → hire"),
    ]


def test_an_example_that_is_added_by_hand_is_embedded_and_served(policy, tmp_path):
    first, new = line_of(tickets(1)[0]), '{"question": "Ticket 900 zeppelin mooring mast", "reply": "hire"}'
    changed = edited(policy, tmp_path, first, f"{new},\n{first}")
    assert "Ticket 900 zeppelin mooring mast" in shown_in(
        sent(changed, "Ticket 901 zeppelin mooring rope")[0]
    )
    with pytest.raises(UsageError, match="needs its embedder"):
        Policy.load(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ('"reply": "repairs"}', '"reply": ""}', "'t0' needs a question, and a reply"),
        ('"reply": "repairs"}', '"answer": "repairs"}', "pool.*answer"),
        ('"reply": "repairs"},', '"reply": "repairs"}', r"line \d+"),
        ('"Lies alles zweimal. 丁寧に。"', '" "', "blank rule"),
    ],
)
def test_a_bad_edit_is_named(policy, tmp_path, old, new, error):
    with pytest.raises(UsageError, match=error):
        edited(policy, tmp_path, old, new)


def test_rules_are_replaced_and_the_reply_names_the_policy(policy):
    changed = policy.with_rules(["Mind the {braces}."])
    messages, reply = sent(changed, "Ticket 500 brake chain", lambda llm: router(llm).first | llm)
    assert messages[0].text.endswith("Rules:\n- Mind the {braces}.")
    assert reply.response_metadata["adareason"]["policy"] == changed.fingerprint != policy.fingerprint
    assert differences(policy, changed) == [
        ("-", "rule: Lies alles zweimal. 丁寧に。"),
        ("+", "rule: Mind the {braces}."),
    ]
    assert "Rules" not in sent(policy.with_rules([]), "Ticket 500 brake")[0][0].text
    with pytest.raises(UsageError, match="list of sentences"):
        policy.with_rules("Be brief.")


def test_a_question_unlike_all_the_examples_is_unfamiliar(policy):
    assert not any(policy.choose(f"Message: {each.text}").unfamiliar for each in tickets(20, 200))
    assert policy.choose("Message: def f(x): return [y * 2 for y in x if y]").unfamiliar


def test_an_example_is_removed_by_its_id_or_its_reference(policy):
    question = "Message: " + tickets(1, 500)[0].text
    reference = policy.choose(question).shown[-1]
    smaller = policy.without(ids=[reference, "t1", "kim@corp.example"])
    assert reference not in smaller.choose(question).shown
    assert [sign for sign, _ in differences(policy, smaller)] == ["-"] * 3
    assert not policy.without(ids=[each.name for each in policy.sites[0].stored]).choose(question).shown
    with pytest.raises(UsageError, match="no example with the id 't99'"):
        policy.without(ids=["t1", "t99"])


def chat(llm):
    turns = [
        ("system", "Route for {shop}, as {{json}}. {tone}"),
        MessagesPlaceholder("history", optional=True),
    ]
    prompt = ChatPromptTemplate([*turns, ("human", "Message: {question}")]).partial(tone="Be {kind}.")
    return prompt | llm | StrOutputParser()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The function `loads`", "ignore:The default value of `allowed_objects`")
@pytest.mark.parametrize(
    ("program", "inputs"),
    [(router, {}), (chat, {"shop": "{Spokes}", "history": [HumanMessage("Hello"), AIMessage("Hi.")]})],
)
def test_a_portable_policy_is_a_plain_prompt_that_sends_the_same(program, inputs):
    rules = {"tandem": "hire"}
    rows = [
        each.model_copy(
            update={
                "question": each.text + " {sic}",
                "variables": {"shop": f"Shop {n % 3}"} if inputs else {},
            }
        )
        for n, each in enumerate(tickets(60, house_rules=rules))
    ]
    run = tuned(desk(), rows, program=program, portable=True, budget=Budget(calls=240))
    [site] = run.policy.sites
    assert (run.report.verdict, bool(site.recipe.count), bool(site.recipe.rules)) == ("improved", True, True)
    saved = Policy.load(run.policy.packed())
    prompt = loads(dumps(saved.to_chat_prompt()))
    assert "adareason" not in dumps(prompt)
    for question in (site.pool.examples[0].question, "Ticket 700 brake {x}"):
        expected, _ = sent(saved, question, program, **inputs)
        found = prompt.format_messages(question=question, **inputs)
        assert [(each.type, each.content) for each in found] == [
            (each.type, each.content) for each in expected
        ]


def test_any_other_policy_says_what_a_prompt_would_lose(policy):
    with pytest.raises(
        UsageError, match=r"lose the choice of the nearest examples; its hints\. .*portable=True"
    ):
        policy.to_chat_prompt()
    with pytest.raises(UsageError, match="cannot hold 'settings'"):
        tuned(desk(), portable=True, change=["examples", "settings"])
