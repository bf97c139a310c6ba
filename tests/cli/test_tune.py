import json
import re
import shlex
import sys
from importlib.resources import files
from pathlib import Path

import pytest
from langchain_core.messages import convert_to_messages

from langchain_adareason import Policy, load_examples
from langchain_adareason.errors import UsageError
from langchain_adareason.policy.features.embedding import LocalEmbeddings
from tests.support.helpdesk import SYSTEM, desk, is_proposer, tickets
from tests.support.server import error
from tests.support.world import WordEmbeddings

pytestmark = pytest.mark.slow

DEMO_TASK = files("langchain_adareason.cli") / "demo_task"
MODEL = ["--model", "openai:test-model"]
TUNE = ["tune", "tickets.csv", *MODEL, "--out", "run", "--max-calls", "120"]
OWN = f'{SYSTEM}\n\nPrices of 2031 hold.  Never write {{"queue": ...}} or [red]{{question}}[/].'
QUESTION = tickets(1, 700)[0].question
PROGRAMS = f"""
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from pydantic import BaseModel

def step(llm, system, human):
    return ChatPromptTemplate([("system", system), ("human", human)]) | llm | StrOutputParser()

def with_shop(llm):
    return step(llm, {SYSTEM!r}, "Shop: {{shop}}\\nMessage: {{question}}")

def two_steps(llm):
    return {{"summary": step(llm, "Sum it up.", "Text: {{question}}")}} | step(llm, {SYSTEM!r}, "Summary: {{summary}}")

class Routing(BaseModel):
    queue: str

def structured(llm):
    prompt = ChatPromptTemplate([("system", {SYSTEM!r}), ("human", "{{question}}")])
    return prompt | llm.with_structured_output(Routing)
"""


def write(name, examples):
    rows = [f"{each.question},{each.answer},shop{index % 7}" for index, each in enumerate(examples)]
    Path(name).write_text("\n".join(["question,answer,shop", *rows]))


def serve(server, model):
    def respond(body):
        messages = convert_to_messages(body["messages"])
        if messages[0].text.startswith("Sum it up."):
            return messages[-1].text.removeprefix("Text: ")
        return model.reply(messages, {})

    server.respond = respond


@pytest.fixture(autouse=True)
def _helpdesk(adareason, server, monkeypatch, tmp_path):
    monkeypatch.setattr(LocalEmbeddings, "embed_documents", lambda _, t: WordEmbeddings().embed_documents(t))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "shop", raising=False)
    Path("shop.py").write_text(PROGRAMS)
    write("tickets.csv", tickets(60))
    serve(server, desk())


def requests_in(inspected):
    return [each["messages"] for each in json.loads(inspected)["requests"]]


def test_tune_then_inspect_then_ask(adareason, server):
    serve(server, desk(helped=1))
    write("tickets.csv", tickets(60, house_rules={"tandem": "hire"}))
    tune = [*TUNE, "--max-calls", "240", "--system", OWN]
    report = json.loads(adareason(*tune, "--json"))
    assert (report["verdict"], report["spend"]["calls"]) == ("improved", len(server.requests))
    assert server.requests[0]["messages"][0] == {"role": "system", "content": OWN}

    again = adareason(*tune)
    assert report["spend"]["calls"] == len(server.requests) <= 240
    assert again.startswith("Improved.")
    for line in ("  [system] You route", "+ - When a message says tandem, reply hire.", "+ [human] Ticket"):
        assert f"\n{line}" in again
    assert "stores the text of 60 of your examples" in again

    [shown] = requests_in(adareason("inspect", "run", QUESTION, "--json"))
    assert adareason("ask", "run", QUESTION, *MODEL) == "repairs\n"
    assert server.requests[-1]["messages"] == shown
    assert shown[0]["content"].startswith(f"{OWN}\n\nRules:\n- When a message says tandem, reply hire.")
    assert [each["role"] for each in shown[1:4]] == ["user", "assistant", "user"]
    text = adareason("inspect", "run", QUESTION)
    assert all(each["content"] in text for each in shown)
    assert requests_in(adareason("inspect", "run", "--json")) == [
        [shown[0], {"role": "user", "content": "{question}"}]
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_system_file_as_windows_saves_it_is_the_same_run(adareason, server, encoding):
    system = f"{SYSTEM}\nThe café’s bicycles cost £5 – don’t say so."
    tune = [*TUNE, "--max-calls", "20"]
    adareason(*tune, "--system", system)
    paid = len(server.requests)
    Path("system.txt").write_text(f"{system}\n", encoding, newline="\r\n")
    adareason(*tune, "--system-file", "system.txt")
    assert len(server.requests) == paid > 0


def test_an_edited_system_message_is_never_answered_from_the_old_run(adareason):
    adareason(*TUNE, "--max-calls", "20", "--system", SYSTEM)
    adareason(*TUNE, "--max-calls", "20", "--system", "Route it.")
    assert requests_in(adareason("inspect", "run", "--json"))[0][0]["content"].startswith("Route it.")


def test_the_proposer_writes_the_rules_and_only_the_prompt_changes(adareason, server):
    write("tickets.csv", tickets(60, house_rules={"tandem": "hire"}))
    serve(server, desk(alone=1))
    adareason(*TUNE, "--system", SYSTEM, "--proposer", "openai:strong", "--change", "prompt, reasoning")
    calls = {
        (body["model"], is_proposer(convert_to_messages(body["messages"])), len(body["messages"]) > 2)
        for body in server.requests
    }
    assert calls == {("test-model", False, False), ("strong", True, False)}


def test_with_no_gain_the_terminal_says_what_to_try(adareason, server):
    serve(server, desk(alone=0.5, helped=0.3))
    output = adareason(*TUNE, "--system", SYSTEM)
    assert re.search(r"(?s)handed back untouched.*What to try next.*--proposer", output)
    assert "stores the text" not in output
    adareason("ask", "run", QUESTION, *MODEL)
    assert [each["content"] for each in server.requests[-1]["messages"]] == [SYSTEM, QUESTION]


def test_users_text_in_the_report_cannot_steer_the_terminal(adareason, server):
    serve(server, desk(say=lambda queue: queue if queue != "repairs" else "\x1b[2J[/red]"))
    output = adareason(*TUNE, "--system", f"{SYSTEM}\n\x1b]0;title [/bold]")
    assert "\x1b" not in output
    assert "?]0;title [/bold]" in output
    assert "?[2J[/red]" in output


def test_evaluate_gives_every_method_the_prompt_that_was_tuned(adareason, server):
    adareason(*TUNE, "--system", OWN)
    write("test.csv", tickets(30, 500))
    server.requests.clear()
    evaluate = ["evaluate", "test.csv", *MODEL, "--method", "bare", "--method", "run", "--json"]
    assert json.loads(adareason(*evaluate))["comparisons"]["run"]["verdict"] == "improved"
    assert all(body["messages"][0]["content"].startswith(OWN) for body in server.requests)

    adareason(*TUNE, "--max-calls", "20", "--system", SYSTEM, "--out", "other")
    assert "different prompts" in adareason(*evaluate, "--method", "other", code=2)


def test_a_templates_variables_are_asked_for(adareason, server):
    adareason(*TUNE, "--program", "shop:with_shop")
    assert "needs shop. Give each as --variable" in adareason("ask", "run", QUESTION, *MODEL, code=2)
    assert f"Shop: {{shop}}\nMessage: {QUESTION}" in adareason("inspect", "run", QUESTION)
    given = ["run", QUESTION, "--variable", "shop=a={b}", "--json"]
    adareason("ask", *given, *MODEL)
    adareason("ask", *given, *MODEL, "--program", "shop:with_shop")
    [shown] = requests_in(adareason("inspect", *given))
    assert [body["messages"] for body in server.requests[-2:]] == [shown, shown]
    hint = "Judging by the examples, the answer is likely repairs. Reply with the answer alone."
    assert shown[-1]["content"] == f"Shop: a={{b}}\nMessage: {QUESTION}\n\n{hint}"


def test_each_of_several_prompts_is_shown_as_it_goes_out(adareason, server):
    program = ["--program", "shop:two_steps"]
    adareason(*TUNE, "--max-calls", "300", *program)
    for command in (["ask", "run", QUESTION], ["evaluate", "tickets.csv", "--method", "run"]):
        assert "it has 2 prompts. Give it as --program" in adareason(*command, *MODEL, code=2)

    result = json.loads(adareason("ask", "run", QUESTION, *MODEL, *program, "--json"))
    sent, paid = [body["messages"] for body in server.requests[-2:]], len(server.requests)
    assert (result["answer"], result["decision"]["site"]) == (
        "repairs",
        "You route messages for a bicycle shop.",
    )
    assert result["usage"]["input_tokens"] == sum(len(json.dumps(each).split()) for each in sent)
    assert len(sent[1]) > 2
    assert requests_in(adareason("inspect", "run", QUESTION, "--json")) == sent
    assert requests_in(adareason("inspect", "run", QUESTION, *program, "--json")) == sent
    assert re.findall("== (.*) ==", adareason("inspect", "run")) == ["Sum it up.", result["decision"]["site"]]
    assert len(server.requests) == paid

    policy = Policy.load("run")
    assert policy.choose(f"Text: {QUESTION}").site == "Sum it up."
    assert policy.choose(QUESTION).site == result["decision"]["site"]
    assert policy.choose(f"Summary: {QUESTION}", site="Sum it up.").site == "Sum it up."
    with pytest.raises(UsageError, match=r"no prompt named 'third'\. It has 'Sum it up"):
        policy.choose(QUESTION, site="third")


def test_a_schema_needs_its_program(adareason, server):
    serve(server, desk(say=lambda queue: json.dumps({"queue": queue})))
    program = ["--program", "shop:structured"]
    adareason(*TUNE, *program)
    assert "a schema go with it. Give it as --program" in adareason("ask", "run", QUESTION, *MODEL, code=2)
    assert "The real request differs" in adareason("inspect", "run", QUESTION)
    assert adareason("ask", "run", QUESTION, *MODEL, *program) == '{"queue":"repairs"}\n'
    assert requests_in(adareason("inspect", "run", QUESTION, *program, "--json")) == [
        server.requests[-1]["messages"]
    ]
    assert "made for another prompt" in adareason(
        "train", "tickets.csv", *MODEL, "--start-from", "run", code=2
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--change", "everything"], "any of 'examples', 'prompt'"),
        (["--system", "Route.", "--program", "shop:with_shop"], "only one of"),
        (["--system", " "], "--system is empty"),
        (["--system", "shop.py"], "use --system-file"),
        (["--system-file", "missing.txt"], "Cannot open the system message in missing.txt"),
        (["--system-file", "empty.txt"], "empty.txt: it is empty"),
        (["--proposer", "nowhere:x"], "Cannot set up the model 'nowhere:x'"),
        (["--answer", "queue"], "no column 'queue'; set --answer to one of"),
    ],
)
def test_a_mistake_is_named_before_any_call(adareason, server, options, message):
    Path("empty.txt").write_text("\n")
    assert message in adareason(*TUNE, *options, code=2)
    assert not server.requests


def test_free_text_is_pointed_to_the_flags_that_grade_it(adareason):
    Path("tickets.csv").write_text(f"question,answer\nWhy?,{'It is a long story. ' * 9}")
    assert "--reward deberta, --reward judge, or --reward MODULE:NAME" in adareason(*TUNE, code=2)


def test_the_cost_is_said_before_the_first_call(adareason, server):
    server.respond = lambda body: error(401, "Incorrect API key")
    said = adareason(*TUNE, "--system", SYSTEM, "--prices", "1", "2", code=1)
    assert re.search(
        r"Tuning on ChatOpenAI:test-model takes up to 120 calls, .* about \$0\.\d+\.\n+Error", said
    )


@pytest.mark.parametrize(("command", "flag"), [("tune", "--program"), ("optimize", "--system")])
def test_the_next_step_that_a_run_names_works(adareason, server, command, flag):
    server.respond = lambda body: "repairs"
    prompt = {"--program": "shop:two_steps", "--system": SYSTEM}[flag]
    run = [command, "tickets.csv", *MODEL, "--out", "my run", "--max-calls", "20", flag, prompt]
    _, *arguments = shlex.split(adareason(*run, stderr=True).partition("Next: ")[2])
    server.requests.clear()
    assert adareason(*arguments) == "repairs\n"
    assert server.requests[-1]["messages"][0]["content"].startswith(SYSTEM)


def test_the_demo_tunes_a_router_and_serves_what_it_saved(adareason, server):
    queues = {each.question: each.answer for each in load_examples(DEMO_TASK / "tickets.csv")}
    server.respond = lambda body: (
        queues.get(body["messages"][-1]["content"], "damage") if body["messages"][2:] else "care"
    )
    result = json.loads(adareason("demo", *MODEL, "--out", "demo", "--json"))
    assert (result["report"]["verdict"], result["answer"]) == ("improved", "damage")
    assert result["question"] not in queues
    assert "What each kind of change earned" in Path("demo/report.html").read_text()


def test_tune_leads_the_help(adareason):
    assert re.search(r"Commands:\s+tune ", adareason("--help"))


@pytest.mark.parametrize("data", ["tickets.csv", "log.csv"])
def test_a_cheaper_model_is_found_and_then_asked_by_its_name(adareason, server, data):
    write("tickets.csv", tickets(20))
    Path("log.csv").write_text(
        "\n".join(["question,time", *(f"{each.text},noon" for each in tickets(30, 100))])
    )
    serve(server, desk(alone=1))
    models = ["--models", "mini=openai:small"]
    prices = ["--prices", "10", "10", "--model-prices", "mini=1,1"]
    trade = ["--max-loss", "0.05", "--unlabelled", "log.csv", "--change", "model"]
    output = adareason("tune", data, *MODEL, "--out", "run", "--system", SYSTEM, *models, *prices, *trade)
    assert "It asks mini." in output
    assert "10% of the bill" in output
    assert ("There were no labels" in output) == (data == "log.csv")
    assert "--models" in adareason("ask", "run", QUESTION, *MODEL, code=2)
    server.requests.clear()
    adareason("ask", "run", QUESTION, *MODEL, *models)
    comparing = ["evaluate", "tickets.csv", "--method", "run", *MODEL, *models]
    spend = json.loads(adareason(*comparing, *prices, "--json"))["spend"]
    assert spend["dollars"] == pytest.approx((spend["input_tokens"] + spend["output_tokens"]) / 1e6)
    assert {body["model"] for body in server.requests} == {"small"}
    assert "Give --model-prices" in adareason(*comparing, *prices[:3], "--dry-run", stderr=True)
    assert "NAME=IN,OUT" in adareason(*TUNE, *models, "--model-prices", "mini=1", code=2)


def test_a_chat_files_system_message_may_list_the_labels(adareason, tmp_path):
    system = "Pick one of repairs, billing, delivery, sizing and hire."
    chats = ([("system", system), ("user", each.text), ("assistant", each.answer)] for each in tickets(20))
    rows = ({"messages": [{"role": role, "content": text} for role, text in chat]} for chat in chats)
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert "calls" in adareason("tune", "chats.jsonl", *MODEL, "--system", SYSTEM, "--dry-run")


def test_logs_are_taught_and_the_policy_is_continued_compared_and_erased_from(adareason, server):
    serve(server, desk(helped=1))
    rows = [f"{e.id},{e.text},{e.answer},{'up' * (n < 40)}" for n, e in enumerate(tickets(90))]
    Path("logs.csv").write_text("\n".join(["id,question,output,thumb", *rows]))
    logs = ["tune", "logs.csv", *MODEL, "--system", SYSTEM, "--feedback", "thumb", "--max-calls", "120"]
    assert "50 logged questions are most worth a label" in " ".join(adareason(*logs, "--out", "run").split())
    taught = adareason(
        *logs, "--out", "later", "--teacher", MODEL[1], "--start-from", "run", "--metric", "kappa"
    )
    assert all(
        each in " ".join(taught.split()) for each in ("Kappa changed", "teacher wrote", "you started from")
    )

    Policy.load("run").with_rules(["Mind [red]it[/]."]).save("edited")
    adareason("forget", "edited", "--id", "t3")
    assert adareason("diff", "run", "run") == "Nothing differs.\n"
    assert "+ rule: Mind [red]it[/]." in adareason("diff", "run", "edited")
    assert [each[:10] for each in json.loads(adareason("diff", "run", "edited", "--json"))["removed"]] == [
        "example t3"
    ]
    assert "has the id 't3'" in adareason("forget", "edited", "--id", "t3", code=2)
