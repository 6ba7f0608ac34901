"""The report's page in real Chromium."""

import json
import shlex

import pytest
from playwright.sync_api import sync_playwright

import onlooker
from onlooker.trials.attempt_log import AttemptResult
from onlooker.trials.page import page as page_of
from tests.support import need_program
from tests.support.reading import command
from tests.support.trials import plan_of, planned, report_of, written

HOSTILE = '"><img src=x onerror=alert(1)></title></svg><script>\u202e\x1b' + "x" * 200


def test_the_page_draws_the_bounds_and_keeps_hostile_text_as_text(tmp_path):
    need_program("chromium")
    clients = [HOSTILE, "b"]
    plan = plan_of(
        [HOSTILE, "t"], 10, clients, name=HOSTILE, target=0.9, about="these-tasks", stop="early"
    )
    failure = AttemptResult("failed", HOSTILE, scripted=True, check=HOSTILE, output=HOSTILE)
    folder = written(tmp_path / "study", plan, lambda slot: slot.repeat != 3 or failure)
    file = tmp_path / "page.html"
    report = command("trials", "report", folder, "--html", file, "--json").json

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
        page, noise, requests = browser.new_page(), [], []
        page.on("console", lambda message: noise.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        text = page.inner_text("body")
        assert "<img src=x onerror=alert(1)></title></svg><script>\\u202e\\x1b" in text
        assert "tests the plumbing" in text
        assert page.locator("img, script").count() == 0
        assert (page.locator(".squares i").count(), page.locator(".course").count()) == (40, 3)

        def place(selector):
            return page.locator(selector).first.evaluate("e => e.getBoundingClientRect().x")

        (bounds,) = report["clients"][0]["bounds"]
        start, notch, target = place(".range"), place(".notch"), place(".interval line.mark")
        assert (notch - start) / (target - start) == pytest.approx(
            (bounds["lower"] - bounds["interval"][0]) / (0.9 - bounds["interval"][0]), abs=0.01
        )
        ground = "getComputedStyle(document.body).backgroundColor"
        assert page.evaluate(ground) == "rgb(246, 247, 249)"
        page.emulate_media(color_scheme="dark")
        assert page.evaluate(ground) == "rgb(12, 14, 20)"
        page.set_viewport_size({"width": 380, "height": 800})
        assert page.evaluate("document.querySelector('main').scrollWidth") <= 380
        assert (noise, requests) == ([], [file.as_uri()])

        page.evaluate("""document.body.append(
            Object.assign(document.createElement("script"), {text: "window.ran = true"}))""")
        assert page.evaluate("window.ran") is None
        browser.close()


def test_a_failed_attempt_shows_its_check_masked_and_the_way_to_its_replay(stage):
    """Neither secret has a known form, and the check prints them with no label."""
    need_program("chromium")
    variable, kept = "plum47orchard93", "quince58grove21"
    stage.put("settings", f"password = {kept}\n")
    agent = f'cat settings > /dev/null; [ "$ONLOOKER_TRIAL" = 2 ] || touch done # {variable}'
    check = f"seq 100; echo got $SHOP_KEY $(cut -c12- settings) >&2; test -e done # {variable}"
    client = {"command": ["sh", "-c", agent], "client": "none", "env": {"SHOP_KEY": variable}}
    folder = planned(stage, task={"check": check, "workspace": "work"}, client=client, trials=2)
    file = stage.top / "page.html"
    done = stage.cli("trials", "run", folder, "--jobs", 2, "--html", file, "--json")
    assert [a["outcome"] for a in json.loads(done.stdout)["attempts"]] == ["success", "failed"]
    revealed = onlooker.verify(folder / "attempts/00002/bundle", reveal=True)
    assert f"got {variable} {kept}" in revealed.check.runs[0].output
    told = done.stdout + done.stderr + file.read_text() + (folder / "attempts.jsonl").read_text()
    assert variable not in told and kept not in told

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
        page = browser.new_page()
        page.goto(file.as_uri())
        assert "the check ended with status 1" in page.inner_text("details[open] .why")
        assert page.inner_text(".check").strip().splitlines() == [
            f"$ {check.replace(variable, '*' * 15)}",
            *map(str, range(82, 101)),
            f"got {'*' * 15} {'*' * 15}",
        ]
        program, *arguments = shlex.split(page.inner_text("details[open] .replay"))
        assert (program, arguments) == ("onlooker", ["replay", f"{folder}/attempts/00002/bundle"])
        assert command(*arguments, "--html", stage.top / "replay.html").code == 0
        browser.close()


@pytest.mark.parametrize("stop", ["fixed", "early"])
@pytest.mark.parametrize("outcome", [None, True, False, "error"])
def test_every_state_has_a_page(tmp_path, stop, outcome):
    for plan in plan_of(1, 2, stop=stop, target=0.999), plan_of(3, 1, "ab", stop=stop):
        html = page_of(report_of(plan, lambda _: outcome), tmp_path).decode()
        assert ("Unfinished" in html) == (outcome is None)
        assert ("Success rate" in html) == (outcome is not None)
        assert "nan" not in html.partition("<body>")[2]
