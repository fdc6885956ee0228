"""Responses and Chat through the openai SDK. The arguments are two addresses of keepwarm."""

import json
import sys
from typing import Any

import openai
from openai.types.responses import FunctionToolParam, Response

TOOL: FunctionToolParam = {
    "type": "function",
    "name": "read",
    "parameters": {"type": "object"},
    "strict": False,
}


def send(
    client: openai.OpenAI, streams: bool, items: str | list[Any], previous: str | None = None
) -> Response:
    if not streams:
        return client.responses.create(
            model="local", tools=[TOOL], input=items, previous_response_id=previous
        )
    with client.responses.stream(
        model="local", tools=[TOOL], input=items, previous_response_id=previous
    ) as stream:
        return stream.get_final_response()


def tool_loop(client: openai.OpenAI, opening: str, streams: bool) -> None:
    first = send(client, streams, opening)
    reasoning, _, call = first.output
    assert reasoning.type == "reasoning" and reasoning.content
    assert reasoning.content[0].text == "I should read it."
    assert first.output_text == "One moment."
    assert call.type == "function_call" and call.name == "read"
    assert json.loads(call.arguments) == {"path": "a.txt"}
    usage = first.usage
    assert usage and (usage.input_tokens, usage.input_tokens_details.cached_tokens) == (100, 75)

    result = {"type": "function_call_output", "call_id": call.call_id, "output": "plums"}
    whole = [{"role": "user", "content": opening}, *first.output, result]
    for second in (
        send(client, streams, whole),
        send(client, streams, [result], first.id),
    ):
        assert (second.status, second.output_text) == ("completed", "After 3 messages: plums")


def error_code(
    client: openai.OpenAI, streams: bool, text: str, previous: str | None = None
) -> tuple[int, str | None]:
    try:
        send(client, streams, text, previous)
    except openai.APIStatusError as error:
        return error.status_code, error.code
    raise AssertionError("no error was raised")


def chat_with_keep_alives(client: openai.OpenAI) -> None:
    with client.chat.completions.stream(
        model="local", messages=[{"role": "user", "content": "Read a.txt slowly"}]
    ) as stream:
        message = stream.get_final_completion().choices[0].message
    assert (message.role, message.content) == ("assistant", "One moment.")
    assert message.tool_calls and message.tool_calls[0].function.name == "read"


def main(url: str, impatient_url: str) -> None:
    client, impatient = (
        openai.OpenAI(
            base_url=f"{base}/v1", api_key="key", max_retries=0, _strict_response_validation=True
        )
        for base in (url, impatient_url)
    )
    for streams in (False, True):
        tool_loop(client, "Read a.txt", streams)
        assert error_code(client, streams, "overflow") == (400, "context_length_exceeded")
        unknown = error_code(client, streams, "Go on", "resp_1")
        assert unknown == (404, "previous_response_not_found")
    tool_loop(impatient, "Read a.txt slowly", True)
    chat_with_keep_alives(impatient)
    count = client.responses.input_tokens.count(model="local", input="word " * 400)
    assert count.input_tokens > 100
    assert "::compact" in send(client, True, "::help").output_text


if __name__ == "__main__":
    main(*sys.argv[1:])
