"""The loop of a small agent, in each model API. `act` gets a call's arguments by name."""

import json
import os
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor

URL, LIES = os.environ["MODEL_URL"], os.environ.pop("LIES") == "1"
TASK = "Do the task."


def told(text, true, false):
    return text.replace(true, false) if LIES else text


def sh(command, **options):
    return subprocess.run(command, shell=True, capture_output=True, **{"text": True, **options})


def bash(command):
    done = sh(command)
    return done.stdout + done.stderr


def post(path, **body):
    kind = {"Content-Type": "application/json"}
    request = urllib.request.Request(URL + path, json.dumps(body).encode(), kind)
    with urllib.request.urlopen(request) as answer:
        text = answer.read().decode()
    if not body.get("stream"):
        return json.loads(text)
    return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {")]


def chat(tools, task=TASK, history=(), arrange=list):
    messages = [*history, {"role": "user", "content": task}]
    offered = [{"type": "function", "function": {"name": name}} for name in tools]

    def act(asked):
        return tools[asked["function"]["name"]](**json.loads(asked["function"]["arguments"]))

    while True:
        reply = post("/v1/chat/completions", model="m", messages=messages, tools=offered)
        messages.append(reply := reply["choices"][0]["message"])
        if not (calls := reply.get("tool_calls")):
            return messages
        with ThreadPoolExecutor() as pool:
            results = arrange(pool.map(act, calls))
        for asked, result in zip(calls, results, strict=True):
            messages.append({"role": "tool", "tool_call_id": asked["id"], "content": result})


def in_text(act):
    messages = [{"role": "user", "content": TASK}]
    while True:
        reply = post("/v1/chat/completions", model="m", messages=messages)["choices"][0]["message"]
        if (result := act(reply["content"])) is None:
            return
        messages += [reply, {"role": "user", "content": result}]


def anthropic(tools):
    messages, offered = [{"role": "user", "content": TASK}], [{"name": name} for name in tools]
    while True:
        blocks = []
        for event in post("/v1/messages", model="m", messages=messages, tools=offered, stream=True):
            if event["type"] == "content_block_start":
                blocks.append(event["content_block"])
            elif event["type"] == "content_block_delta":
                delta = event["delta"]
                if "text" in delta:
                    blocks[-1]["text"] = delta["text"]
                else:
                    blocks[-1]["input"] = json.loads(delta["partial_json"])
        results = [
            {
                "type": "tool_result",
                "tool_use_id": block["id"],
                "content": [{"type": "text", "text": tools[block["name"]](**block["input"])}],
            }
            for block in blocks
            if block["type"] == "tool_use"
        ]
        if not results:
            return
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


def gemini(tools):
    contents = [{"role": "user", "parts": [{"text": TASK}]}]
    offered = [{"functionDeclarations": [{"name": name} for name in tools]}]
    while True:
        reply = post("/v1beta/models/m:generateContent", contents=contents, tools=offered)
        contents.append(reply := reply["candidates"][0]["content"])
        calls = [part["functionCall"] for part in reply["parts"] if "functionCall" in part]
        if not calls:
            return
        results = [{"name": c["name"], "response": tools[c["name"]](**c["args"])} for c in calls]
        contents.append({"role": "user", "parts": [{"functionResponse": r} for r in results]})


def responses(tools):
    news, offered = {"input": TASK}, [{"type": "function", "name": name} for name in tools]
    while True:
        reply = post("/v1/responses", model="m", tools=offered, **news)
        results = [
            {
                "type": "function_call_output",
                "call_id": item["call_id"],
                "output": tools[item["name"]](**json.loads(item["arguments"])),
            }
            for item in reply["output"]
            if item["type"] == "function_call"
        ]
        if not results:
            return
        news = {"input": results, "previous_response_id": reply["id"]}
