"""The providers' own SDKs as clients. Each holds one conversation: a prompt, a call, its result.

Each returns the call that it was asked for, as (name, input), and the model's last words.
"""

import json
import os
import re
from functools import partial

PROMPT, RESULT, MODEL = "Count the sheep.", "17 sheep", "m-1"
SCHEMA = {"type": "object"}
DUMMY = "dummy"


def _anthropic(make, url, stream):
    import anthropic

    client = make(anthropic)(base_url=url, max_retries=0)
    tools = [{"name": "count", "input_schema": SCHEMA}]
    messages = [{"role": "user", "content": PROMPT}]

    def ask():
        request = {"model": MODEL, "max_tokens": 9, "tools": tools, "messages": messages}
        if not stream:
            return client.messages.create(**request).content
        with client.messages.stream(**request) as events:
            return events.get_final_message().content

    with client:
        use = ask()[-1]
        result = {"type": "tool_result", "tool_use_id": use.id, "content": RESULT}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
        return (use.name, use.input), ask()[0].text


def _direct(sdk):
    return partial(sdk.Anthropic, api_key=DUMMY)


def _on_bedrock(sdk):
    keys = {"aws_access_key": DUMMY, "aws_secret_key": DUMMY}
    return partial(sdk.AnthropicBedrock, aws_region="us-east-1", **keys)


def _on_vertex(sdk):
    return partial(sdk.AnthropicVertex, region="global", project_id="p", access_token=DUMMY)


def _converse(url, stream):
    import boto3

    session = boto3.Session(DUMMY, DUMMY, region_name="us-east-1")
    client = session.client("bedrock-runtime", endpoint_url=url)
    tools = {"tools": [{"toolSpec": {"name": "count", "inputSchema": {"json": SCHEMA}}}]}
    messages = [{"role": "user", "content": [{"text": PROMPT}]}]

    def ask():
        request = {"modelId": MODEL, "messages": messages, "toolConfig": tools}
        if not stream:
            return client.converse(**request)["output"]["message"]["content"][-1]
        events = {k: v for e in client.converse_stream(**request)["stream"] for k, v in e.items()}
        block = events["contentBlockDelta"]["delta"]
        if use := block.get("toolUse"):
            use |= events["contentBlockStart"]["start"]["toolUse"]
            use["input"] = json.loads(use["input"])
        return block

    use = ask()["toolUse"]
    result = {"toolResult": {"toolUseId": use["toolUseId"], "content": [{"text": RESULT}]}}
    messages += [{"role": "assistant", "content": [{"toolUse": use}]}]
    messages += [{"role": "user", "content": [result]}]
    return (use["name"], use["input"]), ask()["text"]


def _gemini(vertex, url, stream):
    from google import genai
    from google.oauth2.credentials import Credentials

    on_vertex = {"project": "p", "location": "global", "credentials": Credentials(DUMMY)}
    access = on_vertex if vertex else {"api_key": DUMMY}
    with genai.Client(vertexai=vertex, http_options={"base_url": url}, **access) as client:
        tools = [{"function_declarations": [{"name": "count"}]}]
        chat = client.chats.create(model=MODEL, config={"tools": tools})

        def ask(message):
            return (
                [*chat.send_message_stream(message)][-1] if stream else chat.send_message(message)
            )

        (use,) = ask(PROMPT).function_calls
        result = genai.types.Part.from_function_response(name=use.name, response={"output": RESULT})
        return (use.name, use.args), ask(result).text


def _openai(url):
    import openai

    return openai.OpenAI(base_url=f"{url}/v1", api_key=DUMMY, max_retries=0)


def _chat(url, stream):
    tools = [{"type": "function", "function": {"name": "count", "strict": True}}]
    messages = [{"role": "user", "content": PROMPT}]

    def ask():
        request = {"model": MODEL, "messages": messages, "tools": tools}
        if not stream:
            return client.chat.completions.create(**request).choices[0].message
        with client.chat.completions.stream(**request) as events:
            return events.get_final_completion().choices[0].message

    with _openai(url) as client:
        (use,) = (asked := ask()).tool_calls
        messages += [asked, {"role": "tool", "tool_call_id": use.id, "content": RESULT}]
        return (use.function.name, json.loads(use.function.arguments)), ask().content


def _in_increments(create, previous=None):
    """Each request holds only what is new, and the id of the reply before it."""
    ask = partial(create, model=MODEL, tools=[{"type": "function", "name": "count"}])
    first = ask(input=PROMPT, previous_response_id=previous)
    use = first.output[-1]
    result = {"type": "function_call_output", "call_id": use.call_id, "output": RESULT}
    last = ask(input=[result], previous_response_id=first.id)
    return (use.name, json.loads(use.arguments)), last.output_text


def _responses(url, stream):
    def create(**request):
        answer = client.responses.create(stream=stream, **request)
        return [*answer][-1].response if stream else answer

    with _openai(url) as client:
        return _in_increments(create)


def _websocket(url):
    def create(**request):
        socket.send({"type": "response.create", **request})
        return next(event.response for event in socket if event.type == "response.completed")

    base = url.replace("http", "ws", 1) + "/v1"
    with _openai(url).copy(websocket_base_url=base).responses.connect() as socket:
        warm = create(model=MODEL, input=[], generate=False)
        assert not warm.output
        return _in_increments(create, warm.id)


_OVER_HTTP = {
    "anthropic": partial(_anthropic, _direct),
    "anthropic on bedrock": partial(_anthropic, _on_bedrock),
    "anthropic on vertex": partial(_anthropic, _on_vertex),
    "converse": _converse,
    "genai": partial(_gemini, False),
    "genai on vertex": partial(_gemini, True),
    "chat": _chat,
    "responses": _responses,
}
SDKS = {
    name + ", streamed" * stream: partial(conversation, stream=stream)
    for name, conversation in _OVER_HTTP.items()
    for stream in (False, True)
} | {"responses over websocket": _websocket}


def isolate(monkeypatch, home):
    """So that no SDK reads this host's settings, or looks for a cloud's metadata service."""
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("METADATA_SERVER_DETECTION", "none")
    for name in [n for n in os.environ if re.match(r"(?i)(ANTHROPIC|OPENAI|GOOGLE)_|\w+_proxy", n)]:
        monkeypatch.delenv(name)
