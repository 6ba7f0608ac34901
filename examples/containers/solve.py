"""A script in the manner of SWE-bench: an agent works in a fresh container, and leaves a patch.

    python3 solve.py IMAGE FOLDER TASK > patch.diff

It needs the packages `docker` and `openai`.
"""

import json
import sys

import docker
import openai

ARGUMENTS = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": ARGUMENTS}}]


def solve(container, task):
    model, messages = openai.OpenAI(), [{"role": "user", "content": task}]
    while True:
        reply = model.chat.completions.create(model="gpt-5", messages=messages, tools=TOOLS)
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return
        for call in message.tool_calls:
            command = json.loads(call.function.arguments)["command"]
            status, output = container.exec_run(["bash", "-c", command])
            result = f"{output.decode(errors='replace')}\nExit code: {status}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


image, folder, task = sys.argv[1:]
container = docker.from_env().containers.run(image, "sleep 2h", working_dir=folder, detach=True)
try:
    solve(container, task)
    sys.stdout.buffer.write(container.exec_run("git diff").output)
finally:
    container.remove(force=True)
