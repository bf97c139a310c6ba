"""Private values are found, and an example stays right with stand-ins in their place."""

import base64
import ipaddress
import json
import random
import re
import subprocess
import sys
import time

import phonenumbers
import pytest
from stdnum import iban, luhn

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.privacy import private_values, redacted

KEY = "sk-" + "proj-Ab3dEf6hIj9kLm2nOp5qRs8tUv"
JWT = "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiI0MiJ9.c2lnbmVkLWJ5LW5vYm9keQ"
PEM_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC/BKcwggSjAgEAAoIBAQC7+VJTUt9Us8cK"
CARD = "4539 1488 0343 6467"
PRIVATE = [
    ("Use {} for it.", KEY),
    ("id {}", "AKIA" + "Q7RT2LMN4PXV8ZC1"),
    ("Cookie: {}", JWT),
    ("Authorization: Bearer {}", "f00dfeed1234abcd"),
    ("postgres://app:{}@db.internal/shop", "tr0ub4dor"),
    ("My password is {}, sadly.", "Hunter22!"),
    ('{{"api_key": "{}"}}', "9f8e7d6c5b4a39281706"),
    ("-----BEGIN " + "PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----", PEM_LINE),
    ("Write to {}.", "buyer.17+shop@mail.corp.example"),
    ("我的邮箱是{}谢谢", "buyer17@corp.example"),
    ("<{}>", "käufer@läden.example"),
    ('{{"body": "Hello,\\n{}"}}', "buyer17@corp.example"),
    ("/find?to={}&n=1", "buyer17%40corp.example"),
    ("from {}:8080", "93.184.216.34"),
    ("from {}.", "2a02:8108:1140:945c::7"),
    ("Try {} 3 times", "+1 (415) 555-2671"),
    ("{}", "+442079460958"),
    ("It is {}.", "(212) 555-7788"),
    ("It is {}.", "212.555.7788"),
    ("It is {}.", "020 7946 0958"),
    ("C'est le {}.", "06 12 34 56 78"),
    ("Call me back on {}", "4155552671"),
    ("{} 12/29", CARD),
    ("Paid with {}", "3782 822463 10005"),
    ("card number: {}", "1234 5678 9012 3456"),
    ("Send it to {} by Friday", "DE89 3704 0044 0532 0130 00"),
    ("Send it to {}", "GB29NWBK60161331926819"),
    ("Send it to {}", "BE68 5390 0754 7034"),
    ("It is {}.", "536-90-4399"),
    ("My account number is {} 2 days old", "12345678"),
    ("Account: ACC-{}", "884213"),
    ("account id: {}", "cus_9f8Ab72Kd1"),
    ("id,paid with\n7,{}", "4539148803436467"),
    ("{}", "sk_" + "test_abcdefghijklmnopqrstuvwx"),
    ('{{"password": "{}"}}', "correct horse"),
]
ORDINARY = [
    "Where is order 12345678? Order #4539148803436467, order no. 212-555-7788, 112-1234567-1234567.",
    "On 2024-01-05 at 10:30:15, 05.06.2024 12:30, 01-02-2024, 1999-2024, 2024-01-05T10:30:00+01:00.",
    "It costs $1,234,567.89 or 1 234 567,89, up +1234567.89. My account balance is 12345678.",
    "SKU AB-1234-XL, ISBN 978-0-306-40615-7, 0-306-40615-2, EAN 4006381333931, version 1.2.3.4, v2.3.4.5",
    "What is 12+34567890123? 1234567 * 7654321 = 9449772114007. 100 - 200 - 3000. 3.4539148803436467",
    "x[::2], std::vector, 127.0.0.1, logo@2x.png, left-pad@1.3.0, sk-learn-is-a-library, 1704067200000",
    "My password is wrong, and the token expired. The bearer instrument. max_tokens: 4096. Call at 10.30.",
    "The account 2024-01-05 entry, commit 9b9c607aa0e4181d1d996917afe2af71d473c000, call_Ab3dEf6hIj9kLm2nOp5qRs8t",
]


def shape(text):
    return re.sub(r"[A-Z]", "A", re.sub(r"[a-z]", "a", re.sub(r"\d", "0", text)))


def digits(text):
    return re.sub(r"\D", "", text)


@pytest.mark.parametrize(("template", "value"), PRIVATE)
def test_a_private_value_has_one_stand_in_in_question_and_answer(template, value):
    assert private_values(template.format(value)) == [value]
    question, answer = redacted([template.format(value), value])
    assert answer != value
    assert question == template.format(answer)


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_numbers_stay(text):
    assert private_values(text) == []
    assert redacted(f"{text} From buyer17@corp.example, card 5555 5555 5555 4444").startswith(text)


def test_stand_ins_have_the_shape_and_the_checksum():
    values = [KEY, CARD, "BE68 5390 0754 7034", "GB29NWBK60161331926819", "+1 (415) 555-2671", "536-90-4399"]
    new = redacted(values)
    assert list(map(shape, new)) == list(map(shape, values))
    assert luhn.is_valid(digits(new[1]))
    assert iban.is_valid(new[3])
    assert iban.is_valid(new[2], check_country=False)
    assert phonenumbers.is_valid_number(phonenumbers.parse(new[4]))


def test_an_address_is_nobodys():
    email, ip, ip6, phone = redacted(
        ["buyer17@mail.example", "93.184.216.34", "2a02:8108::7", "415-555-2671"]
    )
    assert re.fullmatch(r"[a-z]{5}\d\d@[a-z]{4}\.example", email)
    assert not ipaddress.ip_address(ip).is_global
    assert not ipaddress.ip_address(ip6).is_global
    assert phone[3:10] == "-555-01"


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        (CARD, digits),
        (CARD, lambda card: int(digits(card))),
        (CARD, lambda card: card[-4:]),
        (CARD, lambda card: f"The card that ends in {card[-4:]} is blocked."),
        (CARD, lambda card: f"****-****-****-{card[-4:]}"),
        ("(415) 555-2671", lambda phone: f"+1{digits(phone)}"),
        ("(415) 555-2671", lambda phone: int(f"1{digits(phone)}")),
        ("(415) 555-2671", lambda phone: phone[1:4]),
        ("020 7946 0958", lambda phone: f"+44{digits(phone)[1:]}"),
        ("+44 20 7946 0958", lambda phone: f"0{digits(phone)[2:]}"),
        ("Buyer.17@Corp.example", str.lower),
        ("buyer.17@corp.example", lambda email: json.dumps({"to": email.upper()})),
        ("buyer.17@corp.example", lambda email: f"The domain is {email.split('@')[1]}."),
        ("buyer.17@corp.example", lambda email: f"The user is {email.split('@')[0]}."),
        ("buyer@corp.example", lambda email: email.split("@")[0]),
        ("DE89 3704 0044 0532 0130 00", lambda number: number.replace(" ", "").lower()),
        ("DE89 3704 0044 0532 0130 00", lambda number: f"account {digits(number)[-10:]}"),
        ("account 00123456", lambda account: int(digits(account))),
        ("account 1234-5678", digits),
    ],
)
def test_an_answer_in_another_format_or_a_part_stays_right(written, answer):
    new = redacted({"question": f"Mine: {written}", "answer": answer(written)})
    assert new["answer"] != answer(written)
    assert new["answer"] == answer(new["question"].removeprefix("Mine: "))


@pytest.mark.parametrize("held", [{"account_number": 12345678}, {"account": {"id": "12345678"}}])
def test_a_fields_name_tells_what_it_holds(held):
    new = redacted({"args": held, "answer": "It is 12345678.", "order": 87654321, "ok": True, "price": 1.5})
    assert "12345678" not in json.dumps(new)
    assert digits(json.dumps(new["args"])) == digits(new["answer"])
    assert (new["order"], new["ok"], new["price"]) == (87654321, True, 1.5)


def test_one_word_tells_of_a_list_of_numbers():
    text = "Move it from account 12345678 to 87654321 or 11223344, for order 55667788"
    assert private_values(text) == ["12345678", "87654321", "11223344"]


def test_a_word_a_year_or_a_price_that_matches_a_part_stays():
    text = ": my bill of 2024, dated 2024-01-05, was $6467 or 6467.50"
    assert redacted(f"bill@corp.example, account 55552024, {CARD}{text}").endswith(text)


def test_different_values_and_examples_get_different_stand_ins():
    values = [f"u{i}@corp.example" for i in range(100)] + [f"415-555-01{i:02}" for i in range(100)]
    assert len(set(redacted(values)) - set(values)) == len(values)
    assert len({redacted(f"Ticket {i}: buyer@corp.example")[-18:] for i in range(100)}) == 100
    assert len({redacted(f"Write to buyer{i}@corp.example") for i in range(100, 200)}) > 70


def test_trying_all_numbers_does_not_tell_which_it_was():
    seen = [tuple(redacted([f"account {n}", n])) for n in range(55_550_000, 55_552_000)]
    assert len(set(seen)) <= 2 * 256


def test_another_process_makes_the_same_stand_ins():
    example = [template.format(value) for template, value in PRIVATE]
    code = f"from langchain_adareason.tasks.privacy import redacted; print(ascii(redacted({example!a})))"
    other = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert other.stdout.strip() == ascii(redacted(example))


def test_kept_values_stay():
    text = "help@corp.example, (415) 555-2671, "
    new = redacted({"to": f"{text}buyer@corp.example"}, keep=["Help@corp.example", "+14155552671"])
    assert new["to"].startswith(text)
    assert new["to"].count("corp.example") == 1
    assert redacted(["billing@corp.example", "billing"], keep=["billing"])[1] == "billing"


@pytest.mark.parametrize("redact", [True, str.upper])
def test_pictures_stay(redact):
    data = f"{base64.b64encode(random.Random(0).randbytes(3000)).decode()}/{digits(CARD)}/"
    blocks = [
        {"image_url": {"url": f"data:image/png;base64,{data}"}},
        {"base64": data},
        {"source": {"type": "base64", "data": data}},
    ]
    assert json.dumps(redacted([CARD, blocks], redact)).count(data) == len(blocks)


def test_a_function_or_false_replaces_the_detectors():
    example = {"question": [f"card {CARD}"], "answer": 7}
    assert redacted(example, redact=False) is example
    assert redacted(example, str.upper) == {"question": [f"CARD {CARD}"], "answer": 7}
    with pytest.raises(UsageError, match="must return a string"):
        redacted(example, lambda text: None)


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit", ["a.", "1 ", "1", "a@", "sk-", "+1 ", "AB12 ", "account ", "token=", "password:", "://a:", "eyJ"]
)
def test_a_long_text_takes_no_time_that_grows_with_its_square(unit):
    started = time.process_time()
    redacted(f"buyer@corp.example {CARD} {unit * (100_000 // len(unit))}")
    assert time.process_time() - started < 10


def test_a_column_tells_what_the_rows_of_an_object_hold():
    table = {"columns": ["order", "account_number"], "rows": [[41234567, 55512345]]}
    [[order, account]] = redacted(table)["rows"]
    assert (order, account == 55512345, len(str(account))) == (41234567, False, 8)
