from pathlib import Path

from tests.support.server import prompt_of


def test_the_first_example_is_shown_before_any_call(adareason, server):
    Path("quiz.csv").write_text(
        "question,choice1,choice2,hint,label\nWhich \x1b[2Jfloats?,lead,cork,wine,2\n"
    )
    shown = adareason(
        "evaluate", "quiz.csv", "--model", "openai:m", "--reward", "none", "--method", "bare", code=2
    )
    lines = ["Question: Which ?[2Jfloats?", "(A): lead", "(B): cork", "Answer: B"]
    assert "\n  ".join(["Examples in quiz.csv: 1. The first was read as", *lines]) in shown
    assert "{hint}: wine" in shown
    assert not server.requests


def test_a_system_message_does_not_cost_the_passage(adareason, server):
    Path("notes.csv").write_text("context,question,answer\nThe shop shuts at 6.,When does it shut?,6\n")
    server.respond = lambda body: "6"
    adareason("evaluate", "notes.csv", "--model", "openai:m", "--system", "Be brief.", "--method", "bare")
    assert "context: The shop shuts at 6.\n\nWhen does it shut?" in prompt_of(server.requests[-1])
