"""Replies in other languages, and replies that end in a remark."""

import pytest

from langchain_adareason import Example
from langchain_adareason.rewards import RuleReward
from langchain_adareason.tasks.reading.words import terms

UNIVERSITY = "มหาวิทยาลัยเทคโนโลยีพระจอมเกล้าธนบุรี"


def grade(reply, *answers):
    examples = [Example(question="7 trays hold 12 each. Which?", answer=answer) for answer in answers]
    return RuleReward().prepare(examples).grade(reply, examples[0])


@pytest.mark.parametrize(
    ("reference", "reply", "score"),
    [
        ("Москва", "„Москва“", 1),
        ("東京", "「東京」。", 1),
        ("Madrid", "¡Madrid!", 1),
        ("القاهرة", "القاهرة۔", 1),
        ("जयपुर", "जयपुर। यह राजस्थान की राजधानी है।", 1),
        ("उत्तर प्रदेश राज्य विश्वविद्यालय", "उत्तर प्रदेश राज्य विश्वविद्यालय", 1),
        (UNIVERSITY, UNIVERSITY, 1),
        ("42", "先算7。所以是42。", 1),
        ("कम", "काम", 0),
        ("C#", "C", 0),
    ],
)
def test_punctuation_is_dropped_and_vowel_signs_are_kept(reference, reply, score):
    assert grade(reply, reference).score == score


@pytest.mark.parametrize(
    ("labels", "reply", "score"),
    [
        (("बिल", "शिकायत"), "यह बिल है।", 1),
        (("बिल", "शिकायत"), "बिल्ली", 0),
        (("正面", "负面"), "这条评论是正面的。", 1),
        (("好", "差"), "不好", 0),
        (("ดี", "แย่"), "ดีครับ", 1),
        (("ดี", "แย่"), "ดีเซล", 0),
        (("ดี", "แย่"), "ไม่ดี", 0),
    ],
)
def test_a_label_is_a_whole_word(labels, reply, score):
    assert grade(reply, *labels * 4).score == score


def test_terms():
    assert terms("Don't re_send 2.5 ❤️ Évora") == {"don", "t", "re_send", "2", "5", "évora"}
    assert terms("बिल्ली। 東京 ดีมาก") == {"बिल्ली", "東", "京", "ดี", "ม", "า", "ก"}


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("7 trays of 12 make **84** rolls. Enjoy your baking!", "84"),
        ("7 * 12\n\n**84**\n\nHave a nice day.", "84"),
        ("He has **84 rolls**. That should feed 20 people.", "84"),
        ("The total is **84**. That covers all 7 trays.", "84"),
        ("**Step 1:** multiply.\nThe total is **$84**.\nNice work 🎉", "84"),
        ("One tray makes **24** halves. He has 168 in all.", "168"),
        ("**Step 1** is to multiply. That is easy.", None),
        ("It is **84** or **85**. Cheers!", None),
        ("It is not **84**. Try again.", None),
        ("We get **84**. But that cannot be.", None),
        ("We get **84**. We still need to", None),
    ],
)
def test_a_closing_remark_does_not_hide_a_bold_number(reply, answer):
    assert grade(reply, "84").answer == answer


def test_nor_a_bold_verdict_or_label():
    assert grade("After a look, **yes**. Have a good day!", "yes").score == 1
    assert grade("I would send it to **billing**. Have a good day!", *("billing", "damage") * 4).score == 1
