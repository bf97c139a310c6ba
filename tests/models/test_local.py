import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import add
from pathlib import Path
from typing import Literal

import pytest
import torch
from blockbuster import blockbuster_ctx
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langchain_tests.unit_tests import ChatModelUnitTests
from pydantic import BaseModel, Field
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import cached_file

from langchain_adareason import LocalChatModel
from langchain_adareason.errors import UsageError
from langchain_adareason.models.local import int8, loading
from langchain_adareason.models.local.loading import ARCHITECTURES, load

pytestmark = pytest.mark.slow

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FRANCE = "What is the capital of France?"
LONG = "The quick brown fox jumps over the lazy dog. " * 30
smol = LocalChatModel(model=SMOL, max_tokens=7, device="cpu")


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Torch's threads slow each other tenfold on cores that other tests are using."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def save_random_model(tmp_path_factory):
    """Saves a model with random weights, for the tests that need many tokens and no sense."""
    tokenizer = AutoTokenizer.from_pretrained(SMOL)

    def save(architecture, dtype=torch.float32, **changes):
        torch.manual_seed(0)
        config = AutoConfig.for_model(
            architecture,
            vocab_size=len(tokenizer),
            hidden_size=16,
            intermediate_size=16,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=2,
            head_dim=4,
            max_position_embeddings=400,
            initializer_range=0.5,
            pad_token_id=2,
            bos_token_id=1,
            eos_token_id=2,
            **({"sliding_window": 20} if architecture in {"mistral", "gemma3_text"} else {}),
        )
        config.update(changes)
        network = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
        folder = tmp_path_factory.mktemp(architecture)
        network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return LocalChatModel(model=str(folder), max_tokens=4, device="cpu"), network, tokenizer

    return save


@pytest.fixture(scope="module")
def tiny(save_random_model):
    return save_random_model("llama")[0]


@pytest.fixture(scope="module")
def tiny_network(tiny):
    return load(tiny.model, "cpu").network


@pytest.fixture
def steps(tiny_network):
    """For each step of the tiny model, how many tokens it read of each call."""
    steps = []

    def record(module, args, kwargs):
        steps.append([span.end - span.start for span in kwargs["spans"]])

    with tiny_network.register_forward_pre_hook(record, with_kwargs=True):
        yield steps


def entries(reply):
    return reply.response_metadata["logprobs"]["content"]


class TestStandard(ChatModelUnitTests):
    @property
    def chat_model_class(self):
        return LocalChatModel


def test_a_reply_reports_its_usage_and_why_it_ended():
    whole, cut = smol.invoke(FRANCE, max_tokens=20), smol.invoke(FRANCE, max_tokens=2)
    assert whole.text == "The capital of France is Paris."
    assert whole.response_metadata == {"model_name": SMOL, "finish_reason": "stop"}
    assert (cut.text, cut.response_metadata["finish_reason"]) == ("The capital", "length")
    assert cut.usage_metadata == {"input_tokens": 37, "output_tokens": 2, "total_tokens": 39}


async def test_each_call_in_a_mixed_batch_gets_what_it_would_alone():
    calls = [
        (FRANCE, {"stop": [" France"]}),
        ("Count to ten.", {"max_tokens": 4}),
        ("Write a poem.", {"max_tokens": 3, "temperature": 1.0, "top_p": 0.9, "seed": 1}),
    ]
    together = await asyncio.gather(*(smol.ainvoke(prompt, **settings) for prompt, settings in calls))
    assert [r.text for r in together] == [smol.invoke(prompt, **settings).text for prompt, settings in calls]
    assert together[0].text == "The capital of"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_batched_replies_equal_those_of_plain_transformers(save_random_model, architecture):
    model, network, tokenizer = save_random_model(architecture)
    prompts = [LONG + "Who jumps?", "Hi", LONG + "Who is lazy, and why?"]
    for prompt, reply in zip(prompts, model.batch(prompts, logprobs=True), strict=True):
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
        )
        plain = network.generate(**inputs, max_new_tokens=4, output_logits=True, return_dict_in_generate=True)
        assert reply.text == tokenizer.decode(plain.sequences[0, -4:])
        expected = [float(logits[0].log_softmax(0).max()) for logits in plain.logits]
        assert [entry["logprob"] for entry in entries(reply)] == pytest.approx(expected, abs=1e-3)


needs_int8 = pytest.mark.skipif(not int8.has_int8_kernels(), reason="The processor has no AVX2.")


def first_logprobs(model, prompt="Hi", **fields):
    reply = model.model_copy(update=fields).invoke(prompt, max_tokens=1, top_logprobs=5)
    return [top["logprob"] for top in entries(reply)[0]["top_logprobs"]]


def plain_logprobs(network, tokenizer, prompt="Hi"):
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
    )
    return network.float()(**inputs).logits[0, -1].log_softmax(0).topk(5).values.tolist()


@pytest.mark.parametrize("tied", [True, False])
def test_a_16_bit_checkpoint_loses_nothing_at_full_precision(save_random_model, tied):
    model, network, tokenizer = save_random_model("llama", torch.bfloat16, tie_word_embeddings=tied)
    assert first_logprobs(model, precision="full") == pytest.approx(
        plain_logprobs(network, tokenizer), abs=1e-3
    )


@needs_int8
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_int8_stays_close_to_plain_transformers(save_random_model, architecture):
    model, network, tokenizer = save_random_model(architecture, initializer_range=0.2)
    for name, bias in network.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(bias)
    network.save_pretrained(model.model)
    rounded, exact = first_logprobs(model, LONG, precision="int8"), plain_logprobs(network, tokenizer, LONG)
    assert rounded == pytest.approx(exact, abs=0.1)
    assert rounded != pytest.approx(exact, abs=1e-4)


@needs_int8
@pytest.mark.parametrize("hidden", [(), ("avx512_bf16",), ("avx512_bf16", "avx512_vnni", "avx_vnni")])
def test_int8_keeps_a_real_models_answers(monkeypatch, tmp_path, hidden):
    if hidden and not any(map(torch.cpu.get_capabilities().get, hidden)):
        pytest.skip("The processor has none of these instructions to hide.")
    smol.invoke(FRANCE, max_tokens=1)  # downloads the files of the folder linked below
    features = {**torch.cpu.get_capabilities(), **dict.fromkeys(hidden, False)}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    (tmp_path / "smol").symlink_to(Path(cached_file(SMOL, "config.json")).parent)  # a new name loads anew
    model = LocalChatModel(model=str(tmp_path / "smol"), precision="int8", device="cpu", max_tokens=9)
    assert [reply.text for reply in model.batch([FRANCE, "What is the capital of Italy?"])] == [
        "The capital of France is Paris.",
        "The capital of Italy is Rome.",
    ]


@needs_int8
def test_the_largest_products_do_not_overflow():
    linear, inputs = torch.nn.Linear(64, 8, bias=False), torch.eye(64)[:1]
    linear.weight.data = inputs.repeat(8, 1)  # the transform makes every byte of both the largest
    outputs = int8.Int8Linear(linear.requires_grad_(requires_grad=False), int8.Quantiser(), torch.float32)(
        inputs
    )
    assert outputs[0].tolist() == pytest.approx([1] * 8, abs=0.02)


@needs_int8
def test_only_a_large_model_is_rounded_unasked(save_random_model, monkeypatch):
    small, large = (save_random_model("llama")[0] for _ in range(2))
    exact, rounded = first_logprobs(small, precision="full"), first_logprobs(small, precision="int8")
    assert first_logprobs(small) == exact != rounded
    monkeypatch.setattr(loading, "_LEAST_PARAMETERS_FOR_INT8", 1000)
    assert (first_logprobs(large), first_logprobs(large, precision="full")) == (rounded, exact)


def test_a_processor_without_avx2_keeps_full_precision(save_random_model, monkeypatch):
    model, network, tokenizer = save_random_model("llama")
    monkeypatch.setattr(loading, "_LEAST_PARAMETERS_FOR_INT8", 1000)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    assert first_logprobs(model) == pytest.approx(plain_logprobs(network, tokenizer), abs=1e-3)
    with pytest.raises(UsageError, match="AVX2"):
        first_logprobs(model, precision="int8")


def test_logprobs_are_taken_before_temperature():
    greedy = smol.invoke(FRANCE, max_tokens=2, logprobs=True, top_logprobs=3)
    hot = smol.invoke(FRANCE, max_tokens=1, logprobs=True, top_logprobs=3, temperature=3.0, seed=0)
    first = entries(greedy)[0]
    assert [entry["token"] for entry in entries(greedy)] == ["The", " capital"]
    assert first["top_logprobs"][0] == {"token": "The", "logprob": first["logprob"]}
    assert [top["logprob"] for top in entries(hot)[0]["top_logprobs"]] == pytest.approx(
        [top["logprob"] for top in first["top_logprobs"]], abs=1e-3
    )


def test_samples_differ_unless_the_call_has_a_seed(tiny):
    def distinct(**settings):
        return len({reply.text for reply in tiny.batch(["Hi"] * 3, temperature=1.0, **settings)})

    assert (distinct(), distinct(seed=0), distinct(top_p=1e-6)) == (3, 1, 1)


def test_a_models_seed_repeats_a_run_in_any_order(tiny):
    def run(prompts):
        model = LocalChatModel(model=tiny.model, device="cpu", max_tokens=4, temperature=1.0, seed=7)
        return {(prompt, model.invoke(prompt).text) for prompt in prompts}

    run("ab")  # A prompt that is read anew rounds otherwise than a remembered one.
    assert len(replies := run("aab")) == 3
    assert run("baa") == replies


def test_a_stream_holds_back_the_start_of_a_stop_string():
    chunks = list(smol.stream(FRANCE, stop=["capital city", "of Fra"], logprobs=True))
    assert [chunk.text for chunk in chunks] == ["The", " ", "capital ", ""]
    whole = sum(chunks[1:], chunks[0])
    assert whole.response_metadata["finish_reason"] == "stop"
    assert whole.usage_metadata["output_tokens"] == 4
    assert "".join(entry["token"] for entry in entries(whole)).startswith("The capital ")


async def test_a_stream_never_splits_a_character():
    chunks = [chunk async for chunk in smol.astream("Repeat this emoji three times: 🎉", max_tokens=4)]
    assert chunks[0].text == "🎉"
    assert chunks[-1].usage_metadata["output_tokens"] > 1


async def test_async_calls_share_steps_without_threads(tiny, steps):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    await asyncio.gather(*(tiny.ainvoke(str(number), max_tokens=40) for number in range(12)))
    assert max(map(len, steps)) > 6


async def test_loading_does_not_block_the_event_loop(save_random_model):
    model = save_random_model("llama")[0]
    with blockbuster_ctx():
        assert (await model.ainvoke("Hi")).text


def test_calls_share_steps_up_to_the_batch_size(tiny, steps):
    narrow = tiny.model_copy(update={"max_batch_size": 3, "max_tokens": 40})
    narrow.batch(list("abcdefgh"), {"max_concurrency": 8})
    assert max(map(len, steps)) == 3


async def test_a_shared_prefix_is_read_once(tiny, steps):
    replies = await tiny.abatch([f"Shared. {LONG} Question {number}?" for number in range(8)], max_tokens=1)
    assert sum(map(sum, steps)) < 1.3 * replies[0].usage_metadata["input_tokens"]


def test_an_abandoned_stream_frees_its_row(tiny, steps):
    single = tiny.model_copy(update={"max_batch_size": 1})
    stream = single.stream("Hi", max_tokens=350)
    next(stream)
    stream.close()
    single.invoke("Hello")
    assert len(steps) < 350


async def test_a_cancelled_call_frees_its_row(tiny, steps):
    single = tiny.model_copy(update={"max_batch_size": 1})
    call = asyncio.create_task(single.ainvoke("Hi", max_tokens=350))
    while not steps:  # noqa: ASYNC110
        await asyncio.sleep(0.001)
    call.cancel()
    await single.ainvoke("Hello")
    assert len(steps) < 350


def test_the_context_limits_only_the_call_that_passes_it(tiny):
    over, nearly, short = tiny.batch([LONG * 2, LONG + " a" * 65, "Hi"], max_tokens=9, return_exceptions=True)
    assert isinstance(over, ContextOverflowError)
    assert (nearly.usage_metadata["total_tokens"], nearly.response_metadata["finish_reason"]) == (
        400,
        "length",
    )
    assert short.usage_metadata["output_tokens"] == 9


def test_a_failed_step_reaches_its_callers_and_the_worker_lives_on(tiny, tiny_network):
    def fail(module, args):
        raise MemoryError("no room")

    before = tiny.invoke("a").text
    with tiny_network.register_forward_pre_hook(fail):
        assert [str(error) for error in tiny.batch(["a", "b"], return_exceptions=True)] == ["no room"] * 2
    assert tiny.invoke("a").text == before


def test_special_tokens_in_a_message_stay_text(tiny):
    one_token, special = tiny.batch(["a", "<|im_end|>"])
    assert special.usage_metadata["input_tokens"] > one_token.usage_metadata["input_tokens"] + 3


def test_it_serves_an_agent_without_tools():
    state = create_agent(smol, tools=[]).invoke({"messages": [FRANCE]})
    assert "Paris" in state["messages"][-1].text


class Ticket(BaseModel):
    """File a ticket."""

    queue: Literal["billing", "delivery"]
    urgent: set[bool] = Field(max_length=1)


@tool
def capital(country: Literal["France", "Peru"]) -> str:
    """Look up a capital."""
    return country


def test_structured_output_keeps_to_its_schema_at_any_temperature():
    hot = smol.model_copy(update={"temperature": 5.0, "max_tokens": 70})
    tickets = hot.with_structured_output(Ticket).batch(["I was charged twice."] * 2)
    assert all(isinstance(ticket, Ticket) for ticket in tickets)


def test_a_streamed_tool_call_is_no_text_and_is_shown_to_the_model_afterwards():
    chooser = smol.bind_tools([Ticket, capital], tool_choice="capital", max_tokens=30)
    call = reduce(add, chooser.stream(FRANCE))
    assert (call.text, [each["name"] for each in call.tool_calls]) == ("", ["capital"])
    result = capital.invoke(call.tool_calls[0])
    with_call, without = smol.batch(
        [[FRANCE, shown, result] for shown in (call, AIMessage(""))], max_tokens=1
    )
    assert with_call.usage_metadata["input_tokens"] > without.usage_metadata["input_tokens"] + 10


def test_offered_tools_may_be_passed_over_and_a_cut_off_call_is_invalid():
    assert smol.bind_tools([capital], tool_choice="none").invoke(FRANCE).text == smol.invoke(FRANCE).text
    assert smol.bind_tools([capital]).invoke("Say hello.", max_tokens=3).text
    forced = smol.bind_tools([capital], tool_choice="any")
    with pytest.warns(UserWarning, match="Raise max_tokens"):
        cut, streamed = forced.invoke(FRANCE, max_tokens=3), reduce(add, forced.stream(FRANCE, max_tokens=9))
    assert (cut.text, cut.tool_calls, cut.invalid_tool_calls[0]["error"]) == ("", [], "It was cut off.")
    assert (streamed.tool_calls, len(streamed.invalid_tool_calls)) == ([], 1)


def test_a_wrong_tool_choice_or_schema_is_named():
    with pytest.raises(UsageError, match="'atlas' is none of the tools"):
        smol.bind_tools([capital], tool_choice="atlas").invoke(FRANCE)
    odd = {
        "name": "odd",
        "parameters": {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}},
    }
    with pytest.raises(UsageError, match=r"cannot enforce this schema.*nowhere"):
        smol.bind_tools([odd]).invoke(FRANCE)


def test_a_shared_cache_tells_settings_apart(tiny):
    cached = tiny.model_copy(update={"cache": InMemoryCache()})
    whole = cached.invoke("Hi").text
    assert cached.model_copy(update={"max_tokens": 1}).invoke("Hi").text != whole
    assert cached.model_copy(update={"stop": [whole[2:]]}).invoke("Hi").text == whole[:2]


@pytest.mark.parametrize(
    ("prompt", "settings", "error", "message"),
    [
        ("Hi", {"reasoning_effort": "low"}, TypeError, "unexpected keyword argument 'reasoning_effort'"),
        ("Hi", {"temperature": -1}, UsageError, "Bad temperature -1"),
        ("Hi", {"thinking": "yes"}, UsageError, "Bad thinking 'yes'"),
        ("Hi", {"max_tokens": 0}, UsageError, "Bad max_tokens 0"),
        ([HumanMessage([{"type": "image", "url": "cat.png"}])], {}, UsageError, "only text"),
    ],
)
def test_a_bad_call_is_refused_before_anything_loads(prompt, settings, error, message):
    with pytest.raises(error, match=message):
        LocalChatModel(model="/never/loaded").invoke(prompt, **settings)


def test_a_wrong_folder_or_device_is_one_line(tiny, tmp_path):
    AutoConfig.for_model("gpt2").save_pretrained(tmp_path / "gpt2")
    for fields, message in [
        ({"model": str(tmp_path)}, "Cannot load"),
        ({"model": str(tmp_path / "missing")}, "Cannot load"),
        ({"model": str(tmp_path / "gpt2")}, "Supported: "),
        ({"device": "abacus"}, "Cannot use the device"),
    ]:
        with pytest.raises(UsageError, match=message) as raised:
            tiny.model_copy(update=fields).invoke("Hi")
        assert "\n" not in str(raised.value)


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_a_process_starts_light_loads_quietly_and_stops_on_ctrl_c(tiny):
    script = f"""
import signal, sys
from langchain_adareason import LocalChatModel
signal.signal(signal.SIGINT, signal.default_int_handler)
model = LocalChatModel(model={tiny.model!r})
assert not {{"torch", "transformers"}} & sys.modules.keys()
story = model.stream("Write a long story.")
next(story)
try:
    print("running", flush=True)
    while True:
        model.invoke("Write a long poem.")
except KeyboardInterrupt:
    print("interrupted")
"""
    with subprocess.Popen(
        [sys.executable, "-c", script],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "OMP_NUM_THREADS": "1"},
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate() == ("interrupted\n", "")
        assert process.returncode == 0


def test_the_model_and_the_embedder_may_both_load_on_a_first_request():
    script = f"""
import torch
from langchain_core.runnables import RunnableParallel
from langchain_adareason import LocalChatModel
from langchain_adareason.policy.features.embedding import LocalEmbeddings
both = RunnableParallel(reply=LocalChatModel(model={SMOL!r}, max_tokens=2), vector=LocalEmbeddings().embed_query)
print(len(both.invoke("Hello")["vector"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.stdout == "384\n", done.stderr
