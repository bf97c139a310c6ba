from concurrent.futures import ThreadPoolExecutor

import pytest

from langchain_adareason import Example
from langchain_adareason.errors import UsageError
from langchain_adareason.rewards import EntailmentReward, Grade, PreferenceReward

EXAMPLE = Example(question="capital of france", answer="B", choices=["rome", "paris"])
WINDOW = 48
VOCABULARY = (
    "[PAD] [UNK] [CLS] [SEP] [MASK] , . ( ) a b and answer capital correct filler for france generated "
    "ground is matches of paris rome the truth"
)


def save_classifier(folder, labels):
    """A tiny classifier with seeded random weights, so that the tests need no download."""
    import torch
    from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

    vocabulary = {word: index for index, word in enumerate(VOCABULARY.split())}
    tokenizer = BertTokenizer(vocab=vocabulary, model_max_length=WINDOW)
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        max_position_embeddings=WINDOW,
        initializer_range=0.5,
        id2label=dict(enumerate(labels)),
    )
    torch.manual_seed(0)
    model = BertForSequenceClassification(config).eval()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return lambda *texts: model(**tokenizer(*texts, return_tensors="pt")).logits[0].detach()


def test_entailment_takes_the_reply_as_premise(tmp_path):
    logits = save_classifier(tmp_path, ["neutral", "ENTAILMENT", "contradiction"])
    expected = float(logits("paris", "The answer is paris.").softmax(-1)[1])
    grade = EntailmentReward(str(tmp_path), field="city").grade({"city": "paris", "why": "rome"}, EXAMPLE)
    assert grade.score == pytest.approx(expected, abs=1e-5)


def test_preference_rates_the_statement_of_the_paper(tmp_path):
    logits = save_classifier(tmp_path, ["score"])
    statement = f"For {EXAMPLE.text}, the generated answer rome matches the ground truth paris and is correct"
    grade = PreferenceReward(str(tmp_path)).grade("<think>paris</think>rome", EXAMPLE)
    assert grade.score == pytest.approx(float(logits(statement).sigmoid()), abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "labels"), [(EntailmentReward, ["entailment", "not"]), (PreferenceReward, ["x"])]
)
def test_a_long_reply_keeps_its_end_in_any_thread(tmp_path, kind, labels):
    save_classifier(tmp_path, labels)
    reward, filler = kind(str(tmp_path)), " filler " * 2000
    replies = [f"rome{filler}paris", f"paris{filler}paris", f"paris{filler}rome"]
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(lambda reply: reward.grade(reply, EXAMPLE).score, replies * 3))
    assert scores[0] == scores[1] != scores[2]
    assert scores == scores[:3] * 3


def test_an_empty_reply_is_unreadable():
    assert EntailmentReward().grade("<think>Paris", EXAMPLE) == Grade(score=0.0, readable=False)


def test_the_wrong_model_is_refused_when_preparing(tmp_path):
    with pytest.raises(UsageError, match="Cannot load the reward model"):
        PreferenceReward(str(tmp_path)).prepare([EXAMPLE])
    save_classifier(tmp_path, ["good", "bad"])
    with pytest.raises(UsageError, match="no entailment label"):
        EntailmentReward(str(tmp_path)).prepare([EXAMPLE])
    with pytest.raises(UsageError, match="has 2 outputs"):
        PreferenceReward(str(tmp_path)).prepare([EXAMPLE])
