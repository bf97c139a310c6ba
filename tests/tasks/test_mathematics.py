import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from langchain_adareason import Example
from langchain_adareason.errors import UsageError
from langchain_adareason.rewards import RuleReward
from langchain_adareason.tasks.rewards import mathematics


def grade(reply, answer):
    example = Example(question="Solve it.", answer=answer)
    return RuleReward().prepare([example]).grade(reply, example)


@pytest.mark.parametrize(
    ("reference", "reply"),
    [
        (r"\frac{\sqrt{3}}{2}", r"The sine is \boxed{\sqrt{3}/2}"),
        (r"5\sqrt{2}", "Answer: sqrt(50)"),
        (r"5\sqrt{2}", "So the side is 5√2."),
        (r"\frac{3}{8}", r"\boxed{\frac38}"),
        ("x^2-4", r"Expanding gives \((x-2)(x+2)\)."),
        (r"\frac{5\pi}{6}", "Answer: 5π/6"),
        (r"\{2, 5, 11\}", r"The set is \boxed{\{11, 2, 5\}}"),
        ("[0, 3)", "The answer is $[0,3)$."),
        ("$2$ and $-3$", r"\[ \boxed{-3} \quad \text{and} \quad \boxed{2} \]"),
        ("x = 2 or x = 5", "Answer: x = 5 or x = 2"),
        ("x != 4", r"Answer: $x \neq 4$"),
        ("1024", "Answer: 2^10"),
        ("1024", "Answer: 2**10"),
        ("120", r"\boxed{5!}"),
        ("120", "The answer is 120!"),
        ("The Beatles", r"\boxed{\text{The Beatles}}"),
        ("256", r"\boxed{2^{2^3}}"),
        ("42000", r"\boxed{4.2 \times 10^{4}}"),
        ("0.0042", r"\boxed{4.2 \cdot 10^{-3}}"),
        ("0.0042", "Answer: 4.2 × 10⁻³"),
        ("0.0042", r"So it is $4.2\times10^{-3}$ m."),
        ("0.0042", r"\boxed{4.2 \cdot 0.001}"),
        ("602000000000000000000000", r"\boxed{6.02\times 10^{23}}"),
        (r"\sqrt{2}", r"\boxed{1.414214}"),
        ("f'(x)", r"\boxed{f^{\prime}(x)}"),
        ("f''(x)", "Answer: f″(x)"),
        ("x'+1", r"\boxed{1+x'}"),
        ("f'(x)g(x)+f(x)g'(x)", r"\boxed{f(x)g'(x)+g(x)f'(x)}"),
        ("12500", r"\boxed{12\,500}"),
        ("12500", r"\boxed{12,\! 500}"),
        ("12500", "Answer: 12 500"),
        ("12500", "They sold 12\u202f500 copies."),
        ("-12", "Answer: –12"),
        ("3", "Answer: 3 root beers"),
        ("9^{9^{9^9}}", r"\boxed{9^{9^{9^9}}}"),
    ],
)
def test_equal_values_are_right(reference, reply):
    assert grade(reply, reference).score == 1


@pytest.mark.parametrize(
    ("reference", "reply"),
    [
        ("6", "Answer: 6 pi"),
        ("6", "Answer: 6 sqrt(5)"),
        ("6", "The area is 6π."),
        ("6", "Answer: 6 squared"),
        ("17", "Answer: ±17"),
        ("(2, 7)", "Answer: [2, 7]"),
        ("(4, 9)", r"\boxed{(9, 4)}"),
        ("[0, 3)", "The answer is (0, 3]."),
        ("-y", "Answer: y"),
        ("h'(x)", r"\boxed{h(x)}"),
        ("h(x)", r"\boxed{h'(x)}"),
        ("f''(x)", "f'(x)"),
        ("y", "y'"),
        ("(x+1)'", r"\boxed{x+1}"),
        ("f'(2)=3", "f(2)=3"),
        ("f'(x)g(x)", r"\boxed{f(x)g'(x)}"),
        (r"1.6\times10^{-19}", r"\boxed{3.2\times10^{-19}}"),
        (r"1.6\pi\times10^{-19}", r"\boxed{3.2\pi\times10^{-19}}"),
        ("5", r"\boxed{5!}"),
        ("210", "Answer: 2**10"),
        ("n!", "Answer: n"),
        ("3(n+4)", "Answer: 3n+4"),
        ("] )", "Answer: ) ]"),
        (r"-\sqrt{5}", r"\boxed{\sqrt{5}}"),
        (r"\frac{x+1}{2}", r"\boxed{x+\frac{1}{2}}"),
        ("4", r"\boxed{3} or \boxed{4}"),
    ],
)
def test_other_values_are_not(reference, reply):
    assert grade(reply, reference).score == 0


def test_no_expression_is_unreadable_and_another_is_wrong():
    assert not grade("I cannot work this out.", r"2\pi").readable
    assert grade(r"Answer: 3\pi", r"2\pi").readable


def test_threads_get_their_own_verdicts_and_no_signal_is_set():
    handler = signal.getsignal(signal.SIGALRM)
    with ThreadPoolExecutor(8) as pool:
        grades = pool.map(lambda n: grade(rf"\boxed{{\sqrt{{{n * n * 7}}}}}", r"4\sqrt{7}"), range(2, 10))
        assert [each.score for each in grades] == [n == 4 for n in range(2, 10)]
    assert signal.getsignal(signal.SIGALRM) is handler


@pytest.mark.parametrize("vast", ["9^{9^{9^9}}", "9^9^9", "10**10**10", "2^{99999999999}", "99999999!"])
def test_vast_numbers_are_not_worked_out(vast, monkeypatch):
    monkeypatch.setattr(mathematics, "_compared", None)
    assert not grade(rf"\boxed{{{vast}}}", "5").readable


@pytest.mark.slow
def test_an_endless_comparison_is_ended_and_the_next_one_works():
    endless = grade(r"\boxed{(8+1)^{(8+1)^{(8+1)^{9}}}}", "x+5")
    assert (endless.readable, "in time" in endless.feedback) == (False, True)
    assert grade(r"\boxed{\sqrt{44}}", r"2\sqrt{11}").score == 1


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["9", "a", "9^", "(", "1,", "$", " x", r"\frac{1}{", '{"a":'])
def test_a_reference_of_100_kb_is_graded_or_refused(unit):
    reference = unit * (100_000 // len(unit))
    try:
        score = grade("Answer: 7", reference).score
    except UsageError:
        score = 0
    assert score == 0
