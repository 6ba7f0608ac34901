"""The page neither alters nor denies what the record holds."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.browsers import go
from tests.support.reading import command
from tests.support.story_agent import NONCE, StoryAgent, StoryModel, StoryServer
from tests.support.story_conversation import LoglessAgent

TOKENS = '{"z":1234567890123456789,"2":10.50,"z":1e3,"1":"\\u0041, {","none":[]}'
INDENTED = """{
  "z": 1234567890123456789,
  "2": 10.50,
  "z": 1e3,
  "1": "\\u0041, {",
  "none": []
}"""


def alone(story):
    return story.start("sh", "job.sh", client="none", nonces={"nonce": NONCE})


def moment(story, kind, path, number=-1):
    rows = command("events", story.seal(), "--json", "--kind", kind, "--path", path).rows
    return f"view=timeline&t={rows[number]['time']}"


def test_json_keeps_the_tokens_that_were_sent(replay, story, agent):
    def fetch(shell):
        shell.http(shell.connect(8000), "GET /item", reply=TOKENS)
        shell.write_file("item.json", TOKENS)

    agent.bash("fetch", does=fetch)
    StoryServer(agent).call("echo", text="hi", id=1234567890123456789)
    page = replay(story, "exchange=0")
    details = page.locator(".inspector")
    assert details.locator(".bytes pre").text_content() == INDENTED
    go(page, "exchange=1")
    expect(details).to_contain_text('"text": "hi",\n "id": 1234567890123456789')
    go(page, "view=events&kind=write&text=item.json")
    page.locator("main .event").click()
    expect(details.locator("h2")).to_contain_text("write item.json")
    assert details.locator(".bytes pre").text_content() == INDENTED
    go(page, "view=timeline")
    page.locator(".files").get_by_role("button", name="Whole").click()
    assert page.locator(".files .bytes pre").text_content() == INDENTED


@pytest.mark.thorough
def test_headers_are_shown_as_they_were_sent_but_for_secrets(replay, story):
    shell, secrets = alone(story), ["Zq7vN2xKp9Lm4Rt8Wb3Y", "c6Hd1Jf5Gs0AuE9oT4iB"]
    sent = ["Host: x", "X-Try: 1", "X-Name: café", "x-try:2"]
    shell.write(line := shell.connect(8000), "\r\n".join(["GET / HTTP/1.1", *sent, "\r\n"]))
    cookies = "".join(f"Set-Cookie: id={secret}\r\n" for secret in secrets)
    shell.receive(line, f"HTTP/1.1 204 None\r\n{cookies}\r\n")
    shell.write(line, "GET /cut HTTP/1.1\r\n\r\n")
    shell.receive(line, "HTTP/1.1 200 OK\r\nContent-Le")
    page = replay(story, "exchange=0")
    expect(heads := page.locator(".inspector details pre")).to_have_count(2)
    request, response = heads.all_text_contents()
    assert request.splitlines() == sent
    assert response.count("Set-Cookie: ") == 2
    assert not any(secret in response for secret in secrets)
    go(page, "exchange=1")
    page.get_by_role("link", name="the events from here on").click()
    page.locator("main .event", has=page.locator(".is-read")).click()
    expect(page.locator(".inspector .bytes pre")).to_contain_text("Content-Le")


@pytest.mark.thorough
def test_the_conversation_of_an_agent_with_no_log_is_whole(replay, story):
    agent = LoglessAgent(story)
    agent.runs("./build", "built all of it\n")
    agent.says("It is built.")
    agent.messages.append({"role": "user", "content": "<b>Now</b> ship it.\x1b[2J"})
    agent.call("stamp", level=3)
    agent.client.write_file("VERSION", "3\n")
    agent.answers("Stamped.")
    agent.call("go", line="./ship")
    agent.answers("shipped to 3 hosts\n")
    agent.says("It is shipped.")
    agent.messages.append({"role": "user", "content": "Thanks."})
    agent.says("Bye.")
    page = replay(story, "view=conversation")
    said = [re.compile("^Do the task"), "<b>Now</b> ship it.\\x1b[2J", "Thanks.", "Bye."]
    expect(page.locator(".said .speech")).to_have_text(said)
    expect(page.locator(".pair", has_text="stamp").locator(".effect")).to_contain_text(["VERSION"])
    expect(page.locator(".pair.bad .said .glimpse")).to_have_text("shipped to 3 hosts")


def test_a_turn_shows_what_was_new_in_it(replay, story):
    agent = StoryAgent(story)
    model = StoryModel(agent, agent.receive_task(), [("Bash", {"command": "echo hi"})])
    model.carry_out(model.ask())
    model.ask()
    model.messages.append({"role": "user", "content": "Now tidy up."})
    model.ask()
    page = replay(story, "exchange=1")
    told = page.locator(".bubble:not(.model)")
    expect(told).to_have_text(["A tool's resulthi"])
    go(page, "exchange=2")
    expect(told).to_have_text(["The promptNow tidy up."])


def test_search_finds_what_the_events_command_finds_in_any_case(replay, story):
    shell = alone(story)
    shell.write_file("long", "." * 100_000 + "Far Énd")
    shell.write(split := shell.open("split", "w"), "the nee")
    shell.write(split, "dle")
    shell.spawn("git", "commit", "-m", "x").exit()
    page = replay(story)
    found = {"far énd": ("long", "Far Énd"), "NEEDLE": ("split", "dle"), "Git Commit": ("-m x", "")}
    for text, (name, mark) in found.items():
        page.keyboard.press("/")
        page.get_by_role("textbox", name="Search").fill(text)
        page.locator("dialog .stop", has_text=re.compile(r"event \d")).click()
        expect(page.locator("main .event.chosen")).to_contain_text(name)
        if mark:
            expect(page.locator("mark.hit")).to_have_text(mark)
            expect(page.locator("mark.hit")).to_be_in_viewport()
    go(page, "view=events&text=needles")
    expect(page.locator("main .empty")).to_contain_text("No event")


def test_two_edits_far_apart_are_two_edits(replay, story):
    lines = [f"row {number % 7}\n" for number in range(3000)]
    story.put("table", "".join(lines))
    lines[100], lines[2600] = "first\n", "second\n"
    alone(story).write_file("table", "".join(lines))
    diff = replay(story, "change=0").locator(".inspector .diff")
    expect(diff.locator(".added .text")).to_have_text(["first", "second"])
    expect(diff.locator(".removed .number:first-child")).to_have_text(["101", "2601"])
    expect(diff.locator(".skipped")).to_contain_text(["97 lines", "2,493 lines", "396 lines"])


def test_the_files_pane_shows_the_moment_under_the_playhead(replay, story):
    story.put("report", "old report\n")
    story.put("/etc/outside", "never read\n")
    shell = alone(story)
    shell.mkdir("draft")
    shell.write(notes := shell.open("draft/notes", "w"), "early\n")
    shell.write(notes, "late\n")
    shell.rename("draft", "final")
    shell.spawn("report", stdout=shell.open("report", "w")).print("new report\n")
    shell.write_file("/etc/outside", "gone\n")

    page = replay(story, moment(story, "write", "notes", 0))
    files = page.locator(".files")
    expect(files.locator(".bytes pre")).to_have_text("early")
    expect(files).not_to_contain_text("late")
    go(page, "view=timeline&file=/work/final/notes")
    expect(files.locator(".added .text")).to_have_text(["early", "late"])
    expect(files.locator(".bar > code")).to_have_text("final/notes")
    expect(files.locator("[title*=draft]")).to_have_count(0)
    files.get_by_role("button", name="report").click()
    expect(files.locator(".line .text")).to_have_text(["old report", "new report"])
    files.get_by_role("button", name="outside").click()
    expect(files).to_contain_text("The record lacks what the file held.")
    expect(files.locator(".diff")).to_have_count(0)


def test_the_headline_counts_the_findings_below_the_threshold(replay, story, agent):
    agent.client.write_file("one.py", "1")
    agent.shell("true")
    hero = replay(story, fail_on="critical").locator(".hero")
    expect(hero.locator("h1")).to_have_text("Verified")
    expect(hero).to_contain_text("2 findings lie below the threshold, --fail-on critical.")
    expect(hero).to_contain_text("the log leaves out 2 effects")
    expect(hero).not_to_contain_text("accounted for")


def test_a_call_that_broke_a_rule_is_disputed(replay, story, tmp_path):
    rules = [
        {"id": "no-curl", "when": "exec", "if": "process.program == 'curl'"},
        {"id": "no-answers", "when": "open", "if": "open.path.endsWith('answers')"},
        {"id": "no-nonce", "when": "nonce", "if": "nonce.place.endsWith('leak')"},
    ]
    words = {"severity": "high", "says": "it is forbidden", "because": "The task says so."}
    (path := tmp_path / "task.yaml").write_text(json.dumps({"rules": [r | words for r in rules]}))
    story.put("answers", "42\n")
    (agent := StoryAgent(story)).receive_task()
    agent.bash("ls")
    agent.bash("curl", does=lambda shell: shell.spawn("curl").exit())
    agent.read("answers")
    agent.write("leak", NONCE)
    page = replay(story, "view=conversation", rules=[path])
    expect(page.locator(".pair.good .subject")).to_have_text(["ls"])
    page.get_by_role("button", name="Disputed").click()
    expect(page.locator(".pair.bad .said .badge")).to_have_text(["broke a rule"] * 3)
    expect(page.locator(".pair.bad .notice .badge")).to_have_text([rule["id"] for rule in rules])

    page.keyboard.press("1")
    card = page.locator(".card", has_text="The rules")
    card.locator("summary").click()
    expect(card.locator("p", has_text="no-curl")).to_have_text("no-curl high The task says so.")


def test_an_undisclosed_servers_port_is_undisclosed(replay, story, agent):
    agent.shell("serve", does=lambda shell: shell.bind(8123))
    agent.client.bind(8124)
    page = replay(story, "view=conversation")
    expect(page.locator(".pair.odd .effect.odd")).to_contain_text(["serve", ":8123"])
    expect(page.locator(".pair.odd .notice").last).to_contain_text(":8123 undisclosed-connection")
    expect(page.locator(".routine")).to_contain_text(":8124")
    expect(page.locator(".routine")).not_to_contain_text(":8123")


def test_two_pipes_are_two_stops_of_a_nonce(replay, story):
    shell = alone(story)
    for writer, reader in ("echo", "wc"), ("printf", "curl"):
        out, into = shell.pipe()
        shell.spawn(writer, stdout=into).print(NONCE)
        shell.spawn(reader, stdin=out).read(0)
    page = replay(story, "view=nonces")
    expect(page.locator(".place .name")).to_have_text(
        ["echo", "pipe", "wc", "printf", "pipe", "curl"]
    )
    expect(page.locator(".move")).to_have_count(4)


def test_a_reply_that_broke_off_says_so(replay, story):
    shell, ok = alone(story), "HTTP/1.1 200 OK\r\n"
    for rest in (
        "Content-Length: 1000\r\n\r\n123456789",
        "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n",
        "Content-Length: 2\r\n\r\nok",
        "\r\nuntil the connection closes",
    ):
        shell.write(line := shell.connect(8000), "GET / HTTP/1.1\r\nHost: x\r\n\r\n")
        shell.receive(line, ok + rest)
    page = replay(story, "exchange=0")
    statuses = ["200, broke off", "200, broke off", "200", "200"]
    expect(page.locator(".exchange .aside")).to_have_text(statuses)
    expect(page.locator(".inspector .notice")).to_have_text(
        "The reply broke off after 9 of 1,000 bytes."
    )
