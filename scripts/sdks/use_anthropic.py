"""The Messages API through the anthropic SDK. The arguments are two addresses of keepwarm."""

import sys

import anthropic
from anthropic.types import Message, MessageParam, ToolParam

TOOL: ToolParam = {"name": "read", "input_schema": {"type": "object"}}


def send(client: anthropic.Anthropic, messages: list[MessageParam], streams: bool) -> Message:
    if not streams:
        return client.messages.create(model="local", max_tokens=99, messages=messages, tools=[TOOL])
    with client.messages.stream(
        model="local", max_tokens=99, messages=messages, tools=[TOOL]
    ) as stream:
        return stream.get_final_message()


def tool_loop(client: anthropic.Anthropic, opening: str, streams: bool) -> None:
    messages: list[MessageParam] = [{"role": "user", "content": opening}]
    first = send(client, messages, streams)
    thinking, text, call = first.content
    assert thinking.type == "thinking" and thinking.thinking == "I should read it."
    assert text.type == "text" and text.text == "One moment."
    assert call.type == "tool_use" and (call.name, call.input) == ("read", {"path": "a.txt"})
    assert first.stop_reason == "tool_use"
    usage = first.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (25, 75, 7)

    messages.append({"role": "assistant", "content": first.content})
    messages.append(
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "plums"}],
        }
    )
    second = send(client, messages, streams)
    (answer,) = second.content
    assert answer.type == "text" and answer.text == "After 3 messages: plums"
    assert second.stop_reason == "end_turn"


def overflow(client: anthropic.Anthropic, streams: bool) -> None:
    try:
        send(client, [{"role": "user", "content": "overflow"}], streams)
    except anthropic.BadRequestError as error:
        assert "prompt is too long: 9000 tokens > 8192 maximum" in str(error)
    else:
        raise AssertionError("the overflow was not raised")


def main(url: str, impatient_url: str) -> None:
    client, impatient = (
        anthropic.Anthropic(
            base_url=base, api_key="key", max_retries=0, _strict_response_validation=True
        )
        for base in (url, impatient_url)
    )
    for streams in (False, True):
        tool_loop(client, "Read a.txt", streams)
        overflow(client, streams)
    tool_loop(impatient, "Read a.txt slowly", True)
    count = client.messages.count_tokens(
        model="local", messages=[{"role": "user", "content": "word " * 400}]
    )
    assert count.input_tokens > 100
    (model,) = client.models.list()
    assert model == client.models.retrieve("local")
    (answer,) = send(client, [{"role": "user", "content": "::help"}], True).content
    assert answer.type == "text" and "::compact" in answer.text


if __name__ == "__main__":
    main(*sys.argv[1:])
