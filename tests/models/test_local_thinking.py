"""Thinking, on real networks whose weights are set so that each token picks the next from a script."""

from datetime import date
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Literal

import pytest
import torch
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage
from pydantic import BaseModel
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from langchain_adareason import AdaReasoner, LocalChatModel, Policy
from langchain_adareason.errors import UsageError
from langchain_adareason.models.local.loading import load
from langchain_adareason.models.messages import was_cut_off

pytestmark = pytest.mark.slow

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
END = "<|im_end|>"
SUM = ["<think>", "\n\n", "Two", " more", "\t", "</think>", "\n", "Four", ".", END]
BLOCKS = [{"type": "reasoning", "reasoning": "Two more"}, {"type": "text", "text": "Four."}]
TURNS = "{% for turn in messages %}{{ turn.role }}: {{ turn.content }}<|im_end|>{% endfor %}assistant:\n"
# Like SmolLM3's, it tells the date, and looks for a switch in the system message.
SWITCHED = (
    "{{ strftime_now('%d %B %Y') }} {% set system_message = messages[0].content %}"
    '{{ system_message.replace("/think", "") }}<|im_end|>'
    + TURNS.replace("messages", "messages[1:]")
    + '{% if not (enable_thinking or "/think" in system_message) %}<think></think>{{ "\\n" }}{% endif %}'
)


class Sum(BaseModel):
    """Give the result."""

    total: Literal[4]


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    tokenizer.add_tokens(["<think>", "</think>"])

    @torch.no_grad()
    def save(script, template=SWITCHED):
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
        network = AutoModelForCausalLM.from_config(
            AutoConfig.for_model("llama", vocab_size=len(tokenizer), **sizes)
        )
        for name, weight in network.named_parameters():
            weight.fill_("norm" in name)
        for channel, ([token], [following]) in enumerate(pairwise(map(tokenizer.encode, script))):
            network.model.embed_tokens.weight[token, channel] = 1
            network.lm_head.weight[following, channel] = 10
        folder = tmp_path_factory.mktemp("scripted")
        network.save_pretrained(folder)
        tokenizer.chat_template = template
        tokenizer.save_pretrained(folder)
        return LocalChatModel(model=str(folder), device="cpu")

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield save
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def model(scripted):
    return scripted(SUM)


@pytest.fixture
def prompt_of(scripted):
    """The text that the network reads for a call."""

    def prompt(messages, **fields):
        fresh = scripted(SUM)  # it remembers no prefix
        loaded, read = load(fresh.model, "cpu"), []
        with loaded.network.get_input_embeddings().register_forward_pre_hook(
            lambda _, args: read.extend(args[0][0])
        ):
            fresh.model_copy(update=fields).invoke(messages, max_tokens=1)
        return loaded.tokenizer.decode(read)

    return prompt


async def each_way(model, **settings):
    return [
        model.invoke("2+2", **settings),
        await model.ainvoke("2+2", **settings),
        reduce(add, model.stream("2+2", **settings)),
        reduce(add, [chunk async for chunk in model.astream("2+2", **settings)]),
    ]


async def test_reasoning_is_a_counted_block_apart_from_the_text(model):
    for reply in await each_way(model, thinking=True):
        assert (reply.content, reply.content_blocks) == ("Four.", BLOCKS)
        assert reply.usage_metadata["output_tokens"] == 9
        assert reply.usage_metadata["output_token_details"] == {"reasoning": 6}
        assert not was_cut_off(reply)


async def test_reasoning_is_in_the_content_of_the_v1_format(model):
    for reply in await each_way(model.model_copy(update={"output_version": "v1"}), thinking=True):
        assert [{key: block[key] for key in block.keys() - {"index"}} for block in reply.content] == BLOCKS


def test_reasoning_streams_as_it_is_written(model):
    blocks = [block for chunk in model.stream("2+2", thinking=True) for block in chunk.content_blocks]
    assert [(block["type"], block[block["type"]]) for block in blocks] == [
        ("reasoning", "Two"),
        ("reasoning", " more"),
        ("text", "Four"),
        ("text", "."),
    ]


@pytest.mark.parametrize(
    ("built", "called", "thinks"),
    [(None, None, False), (True, None, True), (True, False, False), (False, True, True)],
)
def test_a_calls_switch_wins_over_the_constructors(model, built, called, thinks):
    reply = LocalChatModel(model=model.model, device="cpu", thinking=built).invoke("2+2", thinking=called)
    assert reply.content_blocks == (BLOCKS if thinks else BLOCKS[1:])
    assert ("output_token_details" in reply.usage_metadata) == thinks


@pytest.mark.parametrize("max_tokens", [3, 5, 6])
async def test_a_reply_cut_off_while_thinking_has_no_answer(model, max_tokens):
    with pytest.warns(UserWarning, match="cut off while thinking"):
        replies = await each_way(model, thinking=True, max_tokens=max_tokens)
    for reply in replies:
        assert (reply.text, reply.content_blocks, was_cut_off(reply)) == ("", BLOCKS[:1], True)
        assert reply.usage_metadata["output_token_details"] == {"reasoning": max_tokens}


def test_stop_strings_and_logprobs_concern_only_the_answer(model):
    reply = model.invoke("2+2", thinking=True, stop=["more", "\n", "."], logprobs=True)
    assert reply.content_blocks == [BLOCKS[0], {"type": "text", "text": "Four"}]
    assert [entry["token"] for entry in reply.response_metadata["logprobs"]["content"]] == ["Four"]


def test_a_model_that_would_end_while_thinking_is_made_to_answer(scripted):
    quitter = scripted(["<think>", "Two", " more", END])
    assert quitter.model_copy(update={"thinking": True}).with_structured_output(Sum).invoke("2+2") == Sum(
        total=4
    )


@pytest.mark.parametrize("thinking", [True, False])
def test_structured_output_works_both_ways(model, thinking):
    switched = model.model_copy(update={"thinking": thinking})
    result = switched.with_structured_output(Sum, include_raw=True).invoke("2+2")
    assert result["parsed"] == Sum(total=4)
    assert (BLOCKS[0] in result["raw"].content_blocks) == thinking


@pytest.mark.parametrize("thinking", [True, False])
async def test_a_tool_may_be_called_or_passed_over_both_ways(scripted, model, thinking):
    for reply in await each_way(scripted([*SUM[:7], "{"]).bind_tools([Sum]), thinking=thinking):
        assert (reply.text, [call["args"] for call in reply.tool_calls]) == ("", [{"total": 4}])
        assert (BLOCKS[0] in reply.content_blocks) == thinking
    assert model.bind_tools([Sum]).invoke("2+2", thinking=thinking).text == "Four."


def test_thinking_gets_more_tokens_unless_a_limit_is_set_and_a_cache_knows(scripted):
    endless, cache = scripted(["<think>", " more", " more"]), InMemoryCache()

    def spent(**fields):
        with pytest.warns(UserWarning, match="cut off while thinking"):
            reply = LocalChatModel(model=endless.model, cache=cache, **fields).invoke("2+2", thinking=True)
        return reply.usage_metadata["total_tokens"], reply.usage_metadata["output_tokens"]

    assert spent(max_tokens=256)[1] == 256
    assert spent()[0] == 2048  # the whole context


def test_a_shared_cache_tells_thinking_and_dates_apart(model):
    cache = InMemoryCache()
    for fields in ({}, {"thinking": True}, {"today": date(2030, 1, 2)}, {"precision": "full"}, {}):
        model.model_copy(update={"cache": cache, **fields}).invoke("2+2")
    assert len(cache._cache) == 4  # noqa: SLF001


def test_the_date_stands_still_unless_it_is_given(prompt_of):
    assert prompt_of("2+2").startswith("08 July 2025")
    assert prompt_of("2+2", today=date(2030, 1, 2)).startswith("02 January 2030")


def test_a_switch_or_tag_in_a_message_stays_text(model, prompt_of):
    prompt = prompt_of([("system", "See example.com/thinking"), ("human", "2+2")])
    assert "example.com/thinking" in prompt
    assert prompt.endswith("</think>\n")
    short, tagged = model.batch(["a", "<think>"])
    assert tagged.usage_metadata["input_tokens"] > short.usage_metadata["input_tokens"]


def test_earlier_reasoning_is_not_read_again(model, prompt_of):
    for earlier in (model.invoke("2+2", thinking=True), AIMessage(content_blocks=BLOCKS)):
        prompt = prompt_of(["2+2", earlier, "Sure?"])
        assert "assistant: Four." in prompt
        assert "Two" not in prompt


def test_a_model_with_no_switch_thinks_unless_told_not_to(scripted):
    opened = scripted(
        ["\n", "Two", " more", "</think>", "\n\n", "Four", ".", END], TURNS + '<think>{{ "\\n" }}'
    )
    assert opened.invoke("2+2").content_blocks == opened.invoke("2+2", thinking=True).content_blocks == BLOCKS
    assert opened.invoke("2+2", thinking=False).content_blocks == BLOCKS[1:]
    unprompted = scripted([":", *SUM], TURNS.rstrip())
    assert unprompted.invoke("2+2").content_blocks == BLOCKS


def test_a_model_that_cannot_think_says_so():
    smol = LocalChatModel(model=SMOL, device="cpu", max_tokens=2)
    assert smol.invoke("What is the capital of France?", thinking=False).text == "The capital"
    with pytest.raises(UsageError, match="needs a model with a <think> token"):
        smol.invoke("Hi", thinking=True)


def test_a_policy_goes_on_without_thinking_where_the_model_has_none():
    model = LocalChatModel(model=SMOL, device="cpu", max_tokens=1)
    reply = AdaReasoner(model=model, policy=Policy.fixed("Be brief.", thinking=True)).invoke("Hi")
    assert "thinking" in reply.response_metadata["adareason"]["not_applied"]
