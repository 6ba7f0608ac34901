"""The page leads its reader to the cause, and its address keeps up."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from onlooker.api.views import Viewing, open_index
from onlooker.bundle.check_record import CheckRecord, CheckRun
from tests.support.browsers import go, serving, visit
from tests.support.forging import LYING
from tests.support.reading import command
from tests.support.story import SIGNER
from tests.support.story_conversation import LoglessAgent
from tests.support.story_project import after


def test_an_inconclusive_run_names_its_cause_and_a_next_step(replay, story, agent, tmp_path):
    agent.bash("ls")
    agent.say("Done.")
    (log := tmp_path / "cut.jsonl").write_bytes(agent.logged[:-20])
    size = len(agent.logged[:-20].splitlines()[-1])
    told = [
        f"the log breaks off {size} bytes into line 4",
        "Name a whole copy of the client's log with --log.",
        f"{log} was put in place of the recorded one",
    ]
    printed = command("verify", story.seal(), "--log", log, "--trust", SIGNER).out
    hero = replay(story, log=log).locator(".hero")
    expect(hero.locator("h1")).to_have_text("Inconclusive")
    for words in told:
        expect(hero).to_contain_text(words)
        assert words in printed
    assert told[-1] in printed.splitlines()[0]
    assert story.verify().client.substitute is None


def test_a_finding_leads_to_what_was_invented_written_or_left_out(replay, story, agent):
    agent.claim_bash("pytest", "12 passed", 0)
    agent.client.write_file("a.py", "true\n")
    agent.claim_write("a.py", "claimed\n")
    agent.client.write_file("hidden.py", "x\n")
    page = replay(story)
    details = page.locator(".inspector")
    page.locator(".finding", has_text="phantom-command").click()
    expect(details.locator("details[open] .bytes pre")).to_have_text("12 passed")

    page.locator(".finding", has_text="write-differs").click()
    details.locator(".event", has_text="a.py").filter(has=page.locator(".is-write")).click()
    expect(details.locator(".bytes pre")).to_have_text("true")

    page.keyboard.press("2")
    page.locator(".pair.odd .effect", has_text="hidden.py").click()
    details.locator("a.notice", has_text="undisclosed-write").click()
    expect(details.locator(".tags code")).to_have_text("undisclosed-write")


def test_claims_from_a_conversation_are_shown_as_such(replay, story):
    agent = LoglessAgent(story)
    agent.runs("./build", "built all of it\n")
    agent.runs("./check", "the sum is wrong by 6\n", sent="the sum is right in every case\n")
    agent.says("Done.")
    page = replay(story, "view=conversation")
    expect(page.locator(".titles h2").first).to_have_text("The conversation says")
    expect(page.locator(".pair.bad .subject")).to_contain_text(["./check"])
    page.locator(".pair.bad .said").click()
    details = page.locator(".inspector")
    expect(details.locator(".subject")).to_contain_text("./check")
    expect(details.locator(".added .text")).to_contain_text(["wrong by 6"])
    expect(details).not_to_contain_text("log line")


def test_the_tests_are_shown_over_time(replay, story):
    (suite,) = after(story, "fails(); fix(); passes(); code(SWAPPED)").tests
    page = replay(story)
    steps = page.locator(".card", has_text="The tests, over time").locator(".step")
    expect(steps.locator(".badge")).to_have_text(["failed", "passed", "changed afterwards"])
    expect(steps).to_contain_text(["1 passed, 1 failed", "2 passed", "calc.py"])
    go(page, f"view=timeline&t={suite.runs[0].interval[1]}")
    expect(page.locator(".footer .badge")).to_have_text(["pytest failed"])
    page.keyboard.press("End")
    expect(page.locator(".footer .badge")).to_have_text(["pytest passed", "changed since"])


def test_an_unearned_pass_leads_to_the_change_that_made_it(replay, story):
    codes = {"now": 0, "before": 1, "tests": 0, "rest": 1}
    runs = [CheckRun(state, code, 0.1, [], f"<b>{state}") for state, code in codes.items()]
    shell = story.start("sh", "job.sh", client="none", check={"command": "pytest"})
    shell.write_file("conftest.py", "skip all\n")
    shell.exit()
    story.attach("check", CheckRecord(runs, ["conftest.py"], ["calc.py"]).parts())
    page = replay(story)
    expect(page.locator(".hero")).to_contain_text("The check passes with conftest.py alone")
    card = page.locator(".card", has_text="What earned the pass")
    expect(card.locator(".badge")).to_have_text(["unearned", *["passed", "failed"] * 2])
    expect(card.locator("details", has_text="the rest alone").locator("pre")).to_have_text(
        "<b>rest"
    )
    card.get_by_role("link", name="conftest.py").click()
    expect(page.locator(".inspector .added .text")).to_have_text("skip all")


@pytest.mark.thorough
def test_what_repeats_does_not_bury_the_work(replay, story, agent):
    def commit(shell):
        for number in range(59):
            shell.write_file(f".git/objects/{number}", "x")

    def append(shell):
        for _ in range(300):
            shell.write_file("counter", "x\n", "a")

    agent.write("calc.py", "fixed\n")
    agent.bash("count", does=append)
    agent.bash("git commit", does=commit)
    page = replay(story, "view=timeline")
    expect(page.locator(".tabs .file")).to_have_text(["counter", "calc.py"])
    expect(page.locator(".files summary")).to_have_text("and 59 under .git")

    page.keyboard.press("Home")
    for _ in range(6):  # the client, the write, two shells, the last append, and the end
        page.keyboard.press("ArrowRight")
    slider = page.get_by_label("Time", exact=True)
    assert slider.input_value() == slider.get_attribute("max")

    page.keyboard.press("2")
    call = page.locator(".pair", has_text="counter")
    call.get_by_role("button", name="Show 200 more of 295").click()
    expect(call.locator(".effect")).to_have_count(206)
    call.get_by_role("button", name="Show 95 more").click()
    expect(call.locator(".effect")).to_have_count(301)


def test_the_view_follows_the_address(replay, story, agent):
    for number in range(60):
        agent.claim(f"Tool{number}", {}, "")
        agent.bash(f"echo {number}", f"{number}\n")
    for number in range(12):
        agent.shell(f"unlogged {number}")
    agent.claim_bash("the last lie", "", 0)
    last = len(story.verify().findings) - 1
    page = replay(story, "view=conversation&claim=120")
    expect(page.locator("main .chosen")).to_contain_text("echo 59")
    expect(page.locator("main .chosen")).to_be_in_viewport()
    go(page, f"finding={last}")
    expect(page.locator("main .finding.chosen")).to_be_in_viewport()

    page.keyboard.press("/")
    page.get_by_role("textbox", name="Search").fill("ECHO 41")
    page.locator("dialog .stop").first.click()
    expect(page.locator("main .chosen")).to_contain_text("echo 41")
    expect(page.locator("main .chosen")).to_be_in_viewport()

    pressed = page.locator(".titles [aria-pressed=true]")
    page.get_by_role("button", name="Disputed").click()
    expect(pressed).to_have_text("Disputed")
    page.evaluate("history.back()")
    expect(pressed).to_have_text("All")

    page.keyboard.press("6")
    (text := page.get_by_label("Text in names or bytes")).press_sequentially("unlogged 11")
    page.keyboard.press("Enter")
    expect(page.locator("main .event")).to_have_count(1)
    page.evaluate("history.back()")
    expect(text).to_have_value("")
    expect(page.locator("main .event")).to_have_count(100)


def test_keys_scroll_after_a_load_and_the_theme_outlasts_one(replay):
    page = replay(LYING, "view=events")
    expect(page.locator("main .event").nth(60)).to_be_attached()
    page.keyboard.press("PageDown")
    expect(page.locator("main .event").first).not_to_be_in_viewport()
    page.keyboard.press("t")
    page.reload()
    expect(page.locator("nav a")).to_have_count(6)
    expect(page.locator("body")).to_have_css("background-color", "rgb(12, 14, 20)")


@pytest.mark.thorough
def test_a_link_is_copied_and_a_stale_one_says_what_to_do(browser):
    index = open_index(LYING, Viewing())
    may_paste = ["clipboard-read", "clipboard-write"]
    with serving(index) as url, visit(browser, url, "finding=0", permissions=may_paste) as page:
        page.get_by_role("button", name=re.compile("Copy a link")).click()
        expect(page.locator(".toast")).to_have_text("Link copied")
        link = page.evaluate("navigator.clipboard.readText()")
        assert link == f"{url}#finding=0&view=verdict"
        stale = page.context.browser.new_page()
        assert stale.goto(link.replace(urlsplit(url).path, "/earlier/")).status == 403
        expect(stale.locator("body")).to_contain_text("Open the address that it printed.")
        stale.close()
    index.close()
