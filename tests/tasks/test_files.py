import csv
import io
import itertools
import json
import re
import warnings
import zipfile
from datetime import date
from types import SimpleNamespace

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from langchain_adareason import Example, load_examples
from langchain_adareason.errors import UsageError

GRID = [
    ["Question", "ANSWER", "context"],
    ["Which agent?", "007", 'He said "Bond", twice'],
    ["Où est le café?", "NA", "two\nlines; one cell"],
    ["What’s 1,000 € + 200 €?", "1,200", "{braces}"],
    ["What is left?", "None", ""],
]
RECORDS = [dict(zip(GRID[0], row, strict=True)) for row in GRID[1:]]
EXAMPLES = [Example(question=q, answer=a, variables={"context": c}) for q, a, c in GRID[1:]]


def delimited(grid, delimiter=","):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows(grid)
    return buffer.getvalue()


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_examples(tmp_path / name, **options)

    return write_and_load


def workbook(sheets, formats=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, grid in sheets.items():
        sheet = book.create_sheet(name)
        for row in grid:
            sheet.append(row)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def parquet(records, metadata=None):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records, metadata=metadata), buffer)
    return buffer.getvalue()


UNTIDY = [["Our questions, 2025"], [], GRID[0], GRID[1], ["", "", ""], GRID[0], *GRID[2:], []]
FILES = {
    "plain.csv": delimited(GRID),
    "semicolons.CSV": delimited(GRID, ";"),
    "untidy.csv": delimited(UNTIDY, ";"),
    "tabs.tsv": delimited(GRID, "\t"),
    "bom.csv": delimited(GRID).encode("utf-8-sig"),
    "windows.csv": delimited(GRID).encode("cp1252"),
    "unicode.txt": delimited(GRID, "\t").encode("utf-16"),
    "list.json": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "list.yaml": yaml.safe_dump(RECORDS, sort_keys=False).replace("'007'", "007"),
    "list.jsonl": json.dumps(RECORDS, indent=1),
    "book.xlsx": workbook({"Notes": [["Read me"]], "Data": UNTIDY}),
    "table.parquet": parquet(RECORDS),
}


@pytest.mark.filterwarnings("ignore:.*windows.csv is not UTF-8")
@pytest.mark.parametrize("name", FILES)
def test_every_file_gives_the_same_examples(load, name):
    assert load(FILES[name], name) == EXAMPLES


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("niño", "cp1252"), ("3 °C × ½", "cp1252"), ("£3, naïve", "cp1252"), ("Столица России", "cp1251")],
)
def test_short_files_in_excels_encodings(load, text, encoding):
    with pytest.warns(UserWarning, match=f"read as .*{encoding[2:]}.*encoding="):
        assert load(f'question,answer\nWhich?,"{text}"\n'.encode(encoding))[0].answer == text


def test_unicode_and_a_named_encoding_get_no_warning(load):
    with warnings.catch_warnings(action="error", category=UserWarning):
        for name in ("plain.csv", "bom.csv", "unicode.txt", "list.json"):
            assert load(FILES[name], name) == EXAMPLES
        assert load(FILES["windows.csv"], encoding="cp1252") == EXAMPLES


def test_encoding_and_delimiter_can_be_set(load):
    content = "question:answer\nWhere?:café\n".encode("mac_roman")
    assert load(content, encoding="mac_roman", delimiter=":")[0].answer == "café"


def test_a_cell_may_hold_a_long_context(load):
    context = "One; two, three.\n" * 20_000 + "End"
    assert load(delimited([GRID[0], ["Why?", "So", context]]))[0].variables == {"context": context}


def test_spreadsheet_cells_stay_as_typed(load):
    values = [7, 1200, 0.5, 3.0, 2.5, date(2024, 2, 1)]
    grid = [["question", "answer"], *enumerate(values)]
    content = workbook({"Data": grid}, {"B2": "000", "B3": "#,##0", "B4": "0%"})
    assert [e.answer for e in load(content, "a.xlsx")] == ["007", "1,200", "50%", "3", "2.5", "2024-02-01"]


def test_a_last_row_of_totals_is_left_out(load):
    with pytest.warns(UserWarning, match="Row 4 .* totals"):
        assert len(load("question,answer\nA?,1\nB?,2\nTotal,3\n")) == 2
    assert len(load("question,answer\nA?,1\nB?,2\nTotal,a sum\n")) == 3


def test_two_sheets_of_examples_need_a_choice(load):
    content = workbook({"Train": GRID, "Test": GRID[:2]})
    with pytest.raises(UsageError, match=r"\['Train', 'Test'\].*sheet="):
        load(content, "a.xlsx")
    assert load(content, "a.xlsx", sheet="Test") == EXAMPLES[:1]


def test_a_question_of_several_columns(load):
    content = "ID,subject,body,Team,plan\nT-1,Refund,Paid twice,billing,pro\n"
    assert load(content, question=["subject", "body"], answer="team") == [
        Example(
            question="subject: Refund\nbody: Paid twice",
            answer="billing",
            variables={"subject": "Refund", "body": "Paid twice", "plan": "pro"},
            id="T-1",
        )
    ]


@pytest.mark.parametrize(
    "columns",
    [
        {"choices": ["x", "y"], "answer": "B"},
        {"options": '["x", "y"]', "answer": "B"},
        {"choices": "['x', 'y']", "answer": "B"},
        {"choices": {"A": "x", "B": "y"}, "answer": "B"},
        {"choices": {"text": ["x", "y"], "label": ["1", "2"]}, "answerKey": "2"},
        {"A": "x", "B": "y", "C": "", "answer": "B"},
        {"Option A": "x", "Option B": "y", "answer": "B"},
    ],
)
def test_choices(columns):
    assert load_examples([{"question": "Q", **columns}]) == [
        Example(question="Q", answer="B", choices=["x", "y"])
    ]


def test_examples_and_their_dumps_pass_through():
    example = Example(
        question="Q", answer="A", choices=["x", "y"], rationale="R", variables={"v": 1}, task="t", id="1"
    )
    assert load_examples(iter([example, example.model_dump()])) == [example, example]


def test_scalars_become_text():
    rows = [{"prompt": f"Q{i}", "target": value} for i, value in enumerate([0, False, 2.5, ["one"]])]
    assert [example.answer for example in load_examples(rows)] == ["0", "false", "2.5", "one"]


def test_class_numbers_become_names(load):
    class Dataset(list):
        @property
        def features(self):
            return {"text": object(), "label": SimpleNamespace(names=["bad", "good"])}

    rows = [{"text": "Lovely", "label": 1}]
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["bad", "good"]}}}})}
    expected = [Example(question="Lovely", answer="good", variables={"text": "Lovely"})]
    assert load_examples(Dataset(rows)) == load(parquet(rows, metadata), "a.parquet") == expected


def test_langsmith_examples():
    from langsmith.schemas import Example as LangSmithExample

    uuid = "00000000-0000-0000-0000-000000000001"
    row = LangSmithExample(
        id=uuid, dataset_id=uuid, inputs={"ticket": "Paid twice"}, outputs={"team": "billing"}
    )
    expected = Example(question="Paid twice", answer="billing", variables={"ticket": "Paid twice"}, id=uuid)
    assert load_examples([row, row.model_dump()]) == [expected, expected]


def test_duplicates_that_do_not_conflict_are_kept(load):
    examples = load("question,answer,context\nWho?,Ann,a\nWho?,Ann,a\nWho?,Bob,b\n")
    assert [example.answer for example in examples] == ["Ann", "Ann", "Bob"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "question,answer\nA?,1\n\nB?,\n", "row 4 has no answer in column 'answer'"),
        ("a.csv", "question,answer\nA?,1\nB?,2\nA?,3\n", "row 2 and row 4 .* '1' and '3'"),
        ("a.csv", "question,answer\nA?,1\nB?,1,200\n", "row 3 has more cells"),
        ("a.csv", 'question,answer\nA?,1\n"B?,2\nC?,3\n', "row 3 has a stray quote"),
        ("a.csv", "input,prompt,answer\na,b,c\n", r"\['input', 'prompt'\].*question="),
        ("a.csv", "question,team\na,b\n", r"no answer column among \['question', 'team'\].*answer="),
        ("a.csv", "question,answer,Answer\na,b,c\n", "two columns named 'Answer'"),
        ("a.csv", "question,answer,choices\na,b,c or d\n", "row 2 has no list of 2 to 26 choices"),
        ("a.csv", "question,answer\n", "no examples"),
        ("a.csv", "", "no examples"),
        ("a.csv", "some\0thing,else entirely\nplain text,more text\n" * 9, "encoding=|no question column"),
        ("a.jsonl", '{"question": "a", "answer": "b"}\n{"question"\n', "line 2, column 12 is not valid JSON"),
        ("a.json", '[{"question": "a", "answer": NaN}]', "item 1 has no answer"),
        ("a.json", '[{"question": ["a", "b"], "answer": "c"}]', "item 1 has several values"),
        ("a.csv", "text,output,category\nIt leaks,We are sorry,plumbing\n", "'output', 'category'"),
        ("a.yaml", "- {vars: 'file://a.csv', assert: []}", "no mapping"),
        ("a.json", json.dumps([{"question": "a", "answers": [*range(501)]}]), "over 500 right answers"),
        ("a.yaml", "- question: [a", "not valid YAML"),
        ("a.json", '["a"]', "item 1 is of type str"),
        ("a.json", '{"train": [{}], "test": [{}]}', r"\['train', 'test'\]"),
        ("a.xlsx", "question,answer", "not a readable workbook"),
        ("a.parquet", "question,answer", "not a readable Parquet file"),
        ("a.pdf", "", "format is unknown"),
    ],
)
def test_mistakes_are_named(load, name, content, message):
    with pytest.raises(UsageError, match=f"{name}: .*({message})"):
        load(content, name)


def test_wrong_arguments_are_named(load, tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        load_examples(tmp_path / "absent.csv")
    with pytest.raises(UsageError, match="no column 'body'"):
        load(delimited(GRID), question=["question", "body"])
    with pytest.raises(UsageError, match="cannot decode"):
        load(FILES["windows.csv"], encoding="utf-8")
    with pytest.raises(UsageError, match="give one split"):
        load_examples({"train": RECORDS})


def test_sources_past_the_limits_are_refused(tmp_path):
    with pytest.raises(UsageError, match="more than 200,000 rows"):
        load_examples(itertools.repeat(EXAMPLES[0]))
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(201 * 2**20)
    with pytest.raises(UsageError, match="more than 200 MB"):
        load_examples(tmp_path / "huge.csv")


def far_workbook():
    buffer, near = io.BytesIO(), zipfile.ZipFile(io.BytesIO(workbook({"Data": GRID})))
    with zipfile.ZipFile(buffer, "w") as far:
        for name in near.namelist():
            far.writestr(name, re.sub(rb'(r="[A-C]?)5"', rb'\g<1>55555555"', near.read(name)))
    return buffer.getvalue()


def repeating_parquet(*, nested):
    texts = pa.DictionaryArray.from_arrays(pa.array([0] * 3000), ["long " * 20_000])
    texts = pa.ListArray.from_arrays([0, 3000], texts) if nested else texts
    buffer = io.BytesIO()
    pq.write_table(pa.table({"question": texts, "answer": ["a"] * len(texts)}), buffer, store_schema=False)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", far_workbook, "past row 1,048,576"),
        ("a.csv", lambda: delimited([[*GRID[0], *range(9000)], *[["a", "b"]] * 900]), "5,000,000 cells"),
        ("a.parquet", lambda: repeating_parquet(nested=False), "200 MB"),
        ("a.parquet", lambda: repeating_parquet(nested=True), "200 MB"),
        ("a.yaml", lambda: f"a: &a {'x' * 9000}\nb: &b [{'*a, ' * 200}]\nc: [{'*b, ' * 200}]", "200 MB"),
    ],
)
def test_a_small_file_that_unpacks_past_the_limits_is_refused(load, name, content, message):
    with pytest.raises(UsageError, match=message):
        load(content(), name)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(
        st.text("ab1 ,;\t|\"'\n\\{}é東", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5
    ),
    st.sampled_from(",;\t"),
)
def test_any_cell_survives_a_csv_file(tmp_path_factory, answers, delimiter):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(delimited([["question", "answer"], *enumerate(answers)], delimiter).encode())
    assert [example.answer for example in load_examples(path)] == answers
