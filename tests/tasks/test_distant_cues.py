"""A number is private though the words that say so do not stand right before it."""

import json
import time

import pytest

from langchain_adareason.tasks.privacy import private_values, redacted

ACCOUNT, PHONE = "55512345", "2025550143"
COLUMNS = ["order_id", "name", "accountNumber", "balance", "opened", "Phone"]
ROWS = [
    [88812345, "Buyer, A", 55512345, 120000, "2024-01-15", PHONE],
    [88812346, "B", None, 990000, "", None],
]
CSV = f'Balance,Name,Account number,Phone\r\n120000,No account,,\r\n130000,"Buyer, A",{ACCOUNT},{PHONE}\r\n'
MARKDOWN = f"| Order | Account number | **Phone** |\n|---|---|---|\n| 88812345 | {ACCOUNT} | {PHONE} |"


@pytest.mark.parametrize(
    "text",
    [
        MARKDOWN,
        f"Found these:\n\n{MARKDOWN}\n\nIn all, 120000 dollars.",
        json.dumps({"page": 1, "content": MARKDOWN}),
        f"Account number | Phone\n--- | ---\n{ACCOUNT} | {PHONE}",
        f"| Field | Value |\n|-|-|\n| Account no. | {ACCOUNT} |\n| Phone | {PHONE} |\n| Due | 120000 |",
        CSV,
        f"Kind,Account,2024\nphone,,\nloan,{ACCOUNT},120000\n\nPhone,Name,2024\n{PHONE},A,130000",
        json.dumps({"page": 1, "content": CSV}),
        f"Order,Account,Phone\n88812345,{ACCOUNT},{PHONE}",
        f"account\tphone (home)\ttotal\n{ACCOUNT}\t{PHONE}\t120000",
        f"Konto;Telefon;Saldo\n{ACCOUNT};{PHONE};120000,50",
        json.dumps({"columns": COLUMNS, "rows": ROWS}),
        json.dumps({"rows": ROWS, "columns": COLUMNS}, indent=2),
        json.dumps({"columns": [{"name": each, "type": "text"} for each in COLUMNS], "data": ROWS}),
        json.dumps(json.dumps([COLUMNS, *ROWS])),
        str([tuple(each) for each in [COLUMNS, *ROWS]]),
        f"<tr><th>Account</th><th>Phone</th></tr>\n<tr><td>{ACCOUNT}</td><td>{PHONE}</td></tr>",
        f'<account>{ACCOUNT}</account><total>120000</total><c:homePhone kind="a">{PHONE}</c:homePhone>',
        f"<account>\n <number>{ACCOUNT}</number></account><phone>{PHONE}</phone>",
        f"Account number for the buyer: {ACCOUNT}. The phone number of A. Buyer is {PHONE}.",
        f"My bank account with Chase is {ACCOUNT} and my phone at work is {PHONE}",
        f"account number is as follows: {ACCOUNT}\nPhone (home): {PHONE}",
    ],
)
def test_only_the_account_and_the_phone_are_replaced(text):
    assert private_values(text) == [ACCOUNT, PHONE]
    assert ACCOUNT not in redacted(text)
    assert PHONE not in redacted(text)


@pytest.mark.parametrize(
    "text",
    [
        "my account has 120000 dollars",
        "My account with Chase is 12000000 dollars short.",
        "The balance of my account with Chase is 12000000.",
        "Account balance for the buyer: 12000000",
        "Account for order number: 88812345",
        "My account with the highest balance is 12000000",
        "accounts > 1200000",
        "| Account | Balance |\n|---|---|\n| Savings account | 120000 |",
        "Account balance,Account opened\n12000000,2024-01-15",
        "<account><balance>120000</balance></account> 130000",
    ],
)
def test_orders_amounts_and_dates_stay(text):
    assert redacted(text) == text


@pytest.mark.parametrize(
    "unit", ["[", "(1,", '"a,', "<a ", "<tr>", "<a>", "{,", "account,", "a|phone\n", "account for a ", " "]
)
def test_time_is_linear(unit):
    started = time.process_time()
    private_values(f"account,phone\n{ACCOUNT},[{unit * (100_000 // len(unit))}]")
    assert time.process_time() - started < 3
