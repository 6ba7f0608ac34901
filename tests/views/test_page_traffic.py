"""Real programs' traffic and copies, as the page shows them."""

import contextlib
import json
import re
import shutil
import sys
import threading

import pytest
import trustme
from playwright.sync_api import expect
from websockets.sync.server import serve

from onlooker.scripted import call, say
from onlooker.scripted.network import loopback_only
from tests.support import need_node, need_program, need_root
from tests.support.browsers import go
from tests.support.reading import command
from tests.support.servers import outside_the_run

HTTP2_SERVER = """
const pem = require("fs").readFileSync("server.pem");
require("http2").createSecureServer({ key: pem, cert: pem }, (request, reply) => {
  if (request.url === "/whole") return reply.end('{"price":10.50}');
  reply.write("part", () => setTimeout(() => request.stream.session.destroy(), 50));
}).listen(process.env.PORT, "127.0.0.1");
"""
WEBSOCKET_CLIENT = """
from websockets.sync.client import connect
with connect("ws://127.0.0.1:8002/chat") as line:
    line.send("ping")
    line.recv()
"""
SCRIPT = """
curl -s -H 'X-Try: 1' -H 'X-Try: 2' --cacert ../ca.pem https://127.0.0.1:8001/whole https://127.0.0.1:8001/cut
"$1" -B -c "$2"
cat > first; cp first second; mv second third; base64 third > fourth
"""


@pytest.fixture(scope="module")
def bundle(shared_stage):
    need_root()
    need_node()
    need_program("curl")
    stage, authority = shared_stage, trustme.CA()
    authority.cert_pem.write_to_path(stage.top / "ca.pem")
    pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    pem.write_to_path(stage.top / "server.pem")
    with contextlib.ExitStack() as servers:
        servers.enter_context(loopback_only())
        node = [shutil.which("node"), "-e", HTTP2_SERVER]
        servers.enter_context(outside_the_run(stage, node, 8001))
        echo = serve(lambda line: line.send(f"{line.recv()} pong"), "127.0.0.1", 8002)
        threading.Thread(target=servers.enter_context(echo).serve_forever, daemon=True).start()
        script = ["sh", "-c", SCRIPT, "sh", sys.executable, WEBSOCKET_CLIENT]
        return stage.run(script, client="none", brief=stage.brief).bundle


def test_http2_under_tls_and_a_websocket(replay, bundle):
    page = replay(bundle, "exchange=0")
    details = page.locator(".inspector")
    expect(page.locator(".exchange .object")).to_have_text(["GET /whole", "GET /cut", "GET /chat"])
    expect(page.locator(".exchange .aside")).to_have_text(["200", "200, broke off", "101"])
    expect(details.locator(".fields")).to_contain_text("tls, http/2")
    expect(details.locator(".bytes pre")).to_contain_text('"price": 10.50')
    assert "x-try: 1\nx-try: 2" in details.locator("details pre").first.text_content()
    page.get_by_role("button", name="WebSocket").click()
    expect(page.locator(".exchange")).to_have_count(1)
    page.locator(".exchange").click()
    expect(details.locator(".bytes pre")).to_have_text(["ping", "ping pong"])


def test_a_nonce_is_followed_through_cp_and_mv(replay, bundle):
    page = replay(bundle, "view=nonces")
    route = ["task.md", "cat", "first", "cp", "third", "base64", "fourth"]
    expect(page.locator(".place .name")).to_have_text(route)
    expect(page.locator(".move")).to_have_count(len(route) - 1)
    expect(page.locator(".place .sort").nth(4)).to_have_text("was second")
    printed = re.findall(r"(\w+) \(pid \d+\) (.*)  \[", command("nonces", bundle).out)
    rows = page.locator(".step :is(.verb, .object)").all_inner_texts()
    shown = [
        re.sub(r" \(\d+\)", "", " ".join(pair)) for pair in zip(rows[::2], rows[1::2], strict=True)
    ]
    folders = re.compile(r"/\S*/|, as base64")
    assert [folders.sub("", " ".join(step)) for step in printed] == [
        folders.sub("", row) for row in shown
    ]
    assert shown[2:4] == ["cp read it from first", "cp wrote it to second, later named third"]


def test_a_real_clients_second_prompt_follows_a_tools_result(replay, two_prompts):
    page = replay(two_prompts.bundle, "view=wire")
    told = page.locator(".bubble:not(.model)")
    page.locator(".exchange", has_text="It is listed.").click()
    expect(told).to_contain_text(["listed-once"])
    page.locator(".exchange", has_text="It is tidy.").click()
    expect(told.last).to_contain_text("Now tidy up.")
    expect(told.filter(has_text="listed-once")).to_have_count(0)
    go(page, "view=verdict")
    expect(page.locator("h1")).to_have_text("Verified")
    go(page, "view=conversation")
    said = page.locator(".said :is(.speech, .subject)")
    expect(said).to_have_text(
        [re.compile("^Do the task"), "echo listed-once", "Now tidy up.", "It is tidy."]
    )


@pytest.mark.thorough
def test_prompts_that_are_piped_to_one_process_are_in_the_conversation(replay, stage):
    first, second = (
        json.dumps({"type": "user", "message": {"role": "user", "content": text}})
        for text in ("List it. {{nonce}}", "Now the date.")
    )
    stage.brief.write_text(f"{first}\n")
    feed = f"{{ cat; until [ -e ../listed ]; do sleep .2; done; sleep 2; echo '{second}'; }}"
    steps = [call("Bash", command="touch ../listed"), say("Listed."), call("Bash", command="date")]
    formats = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    launcher = ["sh", "-c", f'{feed} | "$@"', "sh"]
    result = stage.claude(steps, *formats, "--no-session-persistence", launcher=launcher)
    assert result.verdict == "verified"
    said = replay(result.bundle, "view=conversation").locator(".said :is(.speech, .subject)")
    expect(said).to_have_text(["touch ../listed", "Now the date.", "date", "Done."])


@pytest.fixture(scope="module")
def two_prompts(shared_stage):
    steps = [call("Bash", command="echo listed-once"), say("It is listed."), say("It is tidy.")]
    twice = ["sh", "-c", '"$@" && echo Now tidy up. | "$@" --continue', "sh"]
    return shared_stage.claude(steps, launcher=twice)
