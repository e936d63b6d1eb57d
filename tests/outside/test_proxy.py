"""LLM clients as people write them, with nothing changed but their base URL."""

import itertools
import json
import os
import random
import time
import urllib.request
from typing import Literal

import pydantic
import pytest

# Before the imports, which would otherwise fetch a list of prices or report to their makers.
os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LANGSMITH_TRACING": "false"}

import anthropic  # noqa: E402
import instructor  # noqa: E402
import litellm  # noqa: E402
import openai  # noqa: E402
from langchain_openai import ChatOpenAI  # noqa: E402

from scripts.proxy.replay import Replay, proxy, recorded  # noqa: E402

LABELS = ("exchange_rate", "change_pin", "terminate_account")
PROMPT = "Which intent does the customer have?"


class Intent(pydantic.BaseModel):
    label: Literal[LABELS]


def turns(text, prompt=PROMPT):
    return [{"role": "system", "content": prompt}, {"role": "user", "content": text}]


def styles(origin):
    """Each has a key of its own, takes a text, and gives the label that its client parsed."""
    url, keys = f"{origin}/v1", (f"key-{at}" for at in itertools.count())
    schema = Intent.model_json_schema()

    def client():
        return openai.OpenAI(base_url=url, api_key=next(keys))

    def chat(messages=turns, model="m", client=client, **options):
        create = client().chat.completions.create
        return lambda text: (
            create(model=model, messages=messages(text), **options).choices[0].message.content
        )

    def with_client(make, ask):
        made = make()
        return lambda text: ask(made, text)

    def claude():
        return anthropic.Anthropic(base_url=origin, api_key=next(keys)).messages

    def to_claude(text):
        return {"model": "m", "max_tokens": 99, "system": PROMPT, "messages": turns(text)[1:]}

    def langchain():
        return ChatOpenAI(model="m", base_url=url, api_key=next(keys))

    def finished(stream, end):
        with stream as events:
            return getattr(events, end)()

    example = [{"role": "user", "content": "Close it"}, {"role": "assistant", "content": LABELS[2]}]
    tool = {
        "tools": [{"name": "sort", "input_schema": schema}],
        "tool_choice": {"type": "tool", "name": "sort"},
    }
    function = {
        "tools": [{"type": "function", "name": "sort", "parameters": schema}],
        "tool_choice": "required",
    }
    options = {
        "store": True,
        "metadata": {"a": "b"},
        "reasoning_effort": "low",
        "frequency_penalty": 0,
    }
    return {
        "plain": chat(),
        "options": chat(model="m-2026-01-01", logprobs=True, **options),
        "template": chat(lambda text: turns(f"Sort <text>{text}</text> by its intent.")),
        "one message": chat(lambda text: turns(f"{PROMPT}\n<text>{text}</text>")[1:]),
        "few shots": chat(lambda text: [turns(text)[0], *example, turns(text)[1]]),
        "azure": chat(
            client=lambda: openai.AzureOpenAI(
                azure_endpoint=origin, api_key=next(keys), api_version="2024-10-21"
            )
        ),
        "parse": with_client(
            client,
            lambda it, text: (
                it.chat.completions.parse(model="m", messages=turns(text), response_format=Intent)
                .choices[0]
                .message.parsed.label
            ),
        ),
        "streamed tool": with_client(
            client,
            lambda it, text: (
                finished(
                    it.chat.completions.stream(
                        model="m",
                        messages=turns(text),
                        tools=[openai.pydantic_function_tool(Intent)],
                    ),
                    "get_final_completion",
                )
                .choices[0]
                .message.tool_calls[0]
                .function.parsed_arguments.label
            ),
        ),
        "responses": with_client(
            client,
            lambda it, text: (
                it.responses.parse(
                    model="m", instructions=PROMPT, input=text, text_format=Intent
                ).output_parsed.label
            ),
        ),
        "streamed responses": with_client(
            client,
            lambda it, text: (
                finished(
                    it.responses.stream(model="m", input=turns(text)), "get_final_response"
                ).output_text
            ),
        ),
        "streamed function": with_client(
            client,
            lambda it, text: json.loads(
                finished(
                    it.responses.stream(model="m", input=turns(text), **function),
                    "get_final_response",
                )
                .output[0]
                .arguments
            )["label"],
        ),
        "anthropic": with_client(
            claude, lambda it, text: it.create(**to_claude(text)).content[0].text
        ),
        "anthropic's streamed tool": with_client(
            claude,
            lambda it, text: (
                finished(it.stream(**to_claude(text), **tool), "get_final_message")
                .content[0]
                .input["label"]
            ),
        ),
        "instructor": with_client(
            lambda: instructor.from_openai(client()),
            lambda it, text: (
                it.create(model="m", messages=turns(text), response_model=Intent).label
            ),
        ),
        "langchain": with_client(
            lambda: langchain().with_structured_output(Intent),
            lambda it, text: it.invoke(turns(text)).label,
        ),
        "streamed langchain": with_client(
            langchain, lambda it, text: "".join(piece.content for piece in it.stream(turns(text)))
        ),
        "litellm": with_client(
            lambda: next(keys),
            lambda key, text: (
                litellm.completion("openai/m", turns(text), api_base=url, api_key=key)
                .choices[0]
                .message.content
            ),
        ),
    }


def certified_tasks(origin):
    with urllib.request.urlopen(f"{origin}/status") as reply:
        return sum(
            it["promise"]["state"] == "holding" for it in json.load(reply)["classifiers"].values()
        )


@pytest.fixture(scope="module")
def taught(emb_gam, shared, tmp_path_factory):
    """The styles of one proxy that has learned each, the replay behind it, and new texts."""
    rows = dict(recorded(*sorted((shared / "data/banking77_llm").glob("*.jsonl"))))
    replay = Replay({text: label for text, label in rows.items() if label in LABELS})
    texts = random.Random(0).sample(list(replay.labels), len(replay.labels))
    folder, settings = tmp_path_factory.mktemp("proxy"), "max_disagreement: 0.1\n"
    with proxy(emb_gam, f"{replay.origin}/v1", folder, settings) as origin:
        all_styles = styles(origin)
        for ask, text in itertools.product(all_styles.values(), texts[:200]):
            assert ask(text) in LABELS
        deadline = time.monotonic() + 300
        while certified_tasks(origin) < len(all_styles):
            assert time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.5)
        yield all_styles, replay, texts[200:260]


@pytest.mark.parametrize("style", styles("http://127.0.0.1"))
def test_a_client_parses_its_cheap_answers(taught, style):
    all_styles, replay, texts = taught
    calls = replay.calls
    same = sum(all_styles[style](text) == replay.labels[text] for text in texts)
    assert same >= 0.9 * len(texts)
    assert replay.calls - calls <= 0.6 * len(texts)
