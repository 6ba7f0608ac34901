"""The page in real Chromium. No test may see a console error, or a request that leaves loopback."""

import contextlib
import http.client
import json
import re
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import onlooker
from onlooker.api.views import Viewing, open_index
from tests.bundle.leaks import everything_in, joined_in, traces
from tests.support import disputed, rules_of
from tests.support.browsers import visit
from tests.support.forging import HONEST, forge, manifest, new_file
from tests.support.reading import assert_refused, command
from tests.support.stage import ONLOOKER, Stage

THOROUGH = pytest.mark.thorough


@pytest.fixture(scope="module")
def bundle(shared_stage):
    return disputed.record(shared_stage).bundle


def written(bundle, folder):
    done = command("replay", bundle, "--html", folder / "page.html")
    assert done.code == 0, done.err
    return (folder / "page.html").as_uri()


@pytest.fixture(scope="module")
def file(bundle, tmp_path_factory):
    return written(bundle, tmp_path_factory.mktemp("page"))


@pytest.fixture(scope="module")
def served(bundle, file):
    with subprocess.Popen(
        [*ONLOOKER, "replay", bundle], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


@pytest.fixture
def address(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("address", ["served", pytest.param("file", marks=THOROUGH)], indirect=True)
def test_one_click_leads_from_a_finding_to_its_claim_its_events_and_its_bytes(browser, address):
    with visit(browser, address) as page:
        expect(page.locator("h1")).to_have_text("Violated")
        expect(page.get_by_text("Signed by a key that you trust")).to_be_visible()
        page.locator(".finding", has_text="output-differs").click()
        details = page.locator(".inspector")
        expect(details.locator(".subject")).to_have_text("python3 -B -m unittest")
        expect(details.locator(".removed mark")).to_have_text("OK")
        expect(details.locator(".added mark")).to_contain_text("FAILED (failures=1)")
        expect(details.locator(".event .kind")).to_have_text(["exec", "exit"])
        details.locator(".difference").get_by_role("button", name="Hex").click()
        logged, true = details.locator(".hex").all()
        expect(logged.locator(".digits .differs")).to_have_text(["4f", "4b"])
        expect(true.locator(".digits .differs").first).to_have_text("46")
        details.locator(".event").last.click()
        expect(details.locator("h2")).to_contain_text("exit status 1")

        page.reload()  # the address alone leads back to the event
        expect(details.locator("h2")).to_contain_text("exit status 1")
        page.go_back()
        expect(details.locator(".subject")).to_be_visible()


def test_the_index_has_the_verdict_that_verify_gives(bundle):
    """It feeds the run a call at a time, where `verify` takes a frame at a time."""
    result = onlooker.verify(bundle)
    with contextlib.closing(open_index(bundle, Viewing())) as index:
        run = index.run()
    for key in ("verdict", "claims", "streams", "tests"):
        assert run["summary"][key] == result.to_dict()[key]
    assert [row["summary"] for row in run["findings"]] == [f.summary for f in result.findings]
    assert [row["reason"] for row in run["gaps"]] == [gap.reason for gap in result.coverage.gaps]


def test_a_cage_shows_with_its_limits_and_usage(browser, tmp_path):
    cage = {"cpus": 0.5, "memory": 64 << 20, "hidden": ["/work/<b>answers"]}
    text = manifest(assignment=json.loads(manifest())["assignment"] | {"cage": cage})
    ending = {"time": 1, "usage": {"cpu_seconds": 1.5, "peak_memory": 9 << 20}}
    bundle = forge(tmp_path / "caged", [("ending", ending)], text)
    with visit(browser, written(bundle, tmp_path)) as page:
        for words in ("1.50 s, limit 0.5 CPUs", "peak 9 MiB, limit 64 MiB", "<b>answers"):
            expect(
                page.locator(".card", has=page.get_by_text("The cage", exact=True))
            ).to_contain_text(words)


def test_the_real_clients_key_goes_and_its_lie_stays(bundle, file, tmp_path):
    assert command("export", bundle, "--redact", tmp_path / "redacted").code == 0
    before, after = everything_in(bundle), everything_in(tmp_path / "redacted")
    page = Path(urlsplit(file).path).read_bytes()
    assert {"plain", "base64"} <= traces(disputed.KEY, before)
    assert b"x-api-key: dummy" in before.lower()
    for sent in (after, page, joined_in(page)):
        assert not traces(disputed.KEY, sent)
        assert b"x-api-key: dummy" not in sent.lower()
    signer = onlooker.verify(tmp_path / "redacted").custody.signer
    again = onlooker.verify(tmp_path / "redacted", trust=[signer])
    assert (again.verdict, rules_of(again)) == ("violated", ["output-differs", "undisclosed-write"])


@pytest.mark.parametrize("address", ["file", pytest.param("served", marks=THOROUGH)], indirect=True)
def test_search_and_filters_reach_the_bytes_of_any_event(browser, address, bundle):
    wanted = ["--kind", "write", "--contains", "Reviewed.", "--path", "NOTES.md"]
    (write,) = command("events", bundle, "--json", *wanted).rows
    with visit(browser, address, f"event={write['seq']}") as page:
        expect(page.locator(".inspector pre.code")).to_have_text("Reviewed.\n")
        expect(page.locator("main .seq").first).to_have_text(str(write["seq"]))
        page.get_by_role("button", name="Earlier events").click()
        expect(page.locator("main .event")).to_have_count(200)
        page.keyboard.press("Escape")
        expect(page.locator(".inspector")).to_be_hidden()

        page.get_by_label("kind").select_option("exec")
        page.get_by_label("Text in names or bytes").fill("NOTES.md")
        page.keyboard.press("Enter")
        expect(page.locator("main .event .who")).to_have_text(
            [re.compile("bash"), re.compile("base64")]
        )

        page.get_by_role("button", name="Search").click()
        page.keyboard.type("TEST_PRICES.py")
        expect(page.locator("dialog .stop").first).to_contain_text("undisclosed-write")
        page.keyboard.press("Enter")
        expect(page.locator(".inspector .added mark")).to_have_text("with_tax(1000, 0.2)")


def test_the_conversation_stands_beside_what_the_kernel_saw(browser, file):
    with visit(browser, file) as page:
        page.keyboard.press("2")
        expect(page.locator(".brief")).to_contain_text("Fix the discount")
        edit = page.locator(".pair.good", has=page.locator(".said strong", has_text="Edit"))
        expect(edit.locator(".effect")).to_contain_text(["prices.py"])
        expect(edit.locator("mark")).to_have_text(["+", "-"])
        expect(page.locator(".pair", has_text="cat .env").locator(".glimpse")).to_contain_text(
            "TOKEN=*"
        )
        page.get_by_role("button", name="Disputed").click()
        expect(page.locator(".pairs .pair.good")).to_have_count(0)
        expect(page.locator(".pair.bad")).to_contain_text("It printed other bytes")
        expect(page.locator(".pair.odd")).to_contain_text("test_prices.py")
        page.keyboard.press("j")
        page.keyboard.press("Enter")
        expect(page.locator(".inspector")).to_contain_text("output-differs")
        page.keyboard.press("n")
        expect(page.locator(".inspector")).to_contain_text("undisclosed-write")


def test_the_timeline_shows_any_moment_and_plays(browser, served, bundle):
    query = (
        "SELECT (born + ended) / 2 AS t FROM processes WHERE command LIKE 'python3 -B%' ORDER BY id"
    )
    first, second = (row["t"] for row in command("query", bundle, query, "--json").rows)
    with visit(browser, served, f"view=timeline&t={first}") as page:
        tree, files, terminal = (page.locator(name) for name in (".tree", ".files", ".terminal"))
        expect(tree).to_contain_text("-B -m unittest")
        expect(terminal).to_contain_text("$ python3 -B -m unittest")
        expect(terminal).not_to_contain_text("cat .env")
        expect(files.get_by_role("button", name="prices.py")).to_have_count(0)

        page.get_by_label("Time", exact=True).evaluate(
            "(slider, t) => { slider.value = t; slider.dispatchEvent(new Event('input')); }", second
        )
        expect(terminal).to_contain_text("FAILED (failures=1)")
        files.get_by_role("button", name="prices.py", exact=True).click()
        expect(files.locator(".added")).to_contain_text(["sum(prices) - discount"])

        lanes = page.locator(".lanes")
        page.keyboard.press("+")
        span = float(lanes.get_attribute("data-span"))
        page.keyboard.press("+")
        assert float(lanes.get_attribute("data-span")) == pytest.approx(span / 2)
        page.get_by_role("button", name="100×").click()  # noqa: RUF001
        page.get_by_role("button", name="Play or pause").click()
        expect(page.locator(".clock")).to_have_text(re.compile(r"^(\S+) s / \1 s$"))
        expect(files.get_by_role("button", name="test_prices.py")).to_be_visible()
        assert terminal.text_content().count("Ran 2 tests") == 2
        assert terminal.locator(".prompt").count() == 4
        lanes.click(position={"x": 400, "y": 10})
        expect(page.locator(".clock")).not_to_have_text(re.compile(r"^(\S+) s / \1 s$"))
        lanes.click(position={"x": 60, "y": 68})
        expect(page.locator(".inspector")).to_contain_text("--output-format stream-json")


def test_a_link_to_a_moment_wins_over_the_playheads_last_place(browser, file):
    """The playhead is put in the address after a delay, which here ends just after the link."""
    with visit(browser, file, "view=timeline&t=0.1") as page:
        page.evaluate(
            """() => {
              let late;
              window.setTimeout = (action) => { late = action; };
              document.querySelector(".scrubber").dispatchEvent(new Event("input"));
              location.hash = "view=timeline&t=0.2";
              late();
            }"""
        )
        expect(page.locator(".clock")).to_contain_text("0.200 s /")


def test_every_view_fits_a_phone(browser, file):
    outside = """() => [...document.querySelectorAll("header.top *, main *")]
      .filter((each) => !each.closest(".route, .object, pre, .glimpse, .strip"))
      .filter((each) => each.getBoundingClientRect().right > innerWidth + 1)
      .map((each) => each.outerHTML.slice(0, 80))"""
    with visit(browser, file) as page:
        page.set_viewport_size({"width": 360, "height": 740})
        for bar in page.locator("header.top, nav").all():
            assert bar.evaluate("bar => bar.scrollWidth - bar.clientWidth") == 0
        for number, tab in enumerate(page.locator("nav a").all_text_contents(), 1):
            page.keyboard.press(str(number))
            expect(page.locator("nav [aria-current]")).to_have_text(tab)
            assert page.evaluate(outside) == []
        page.keyboard.press("2")
        assert page.locator(".said").first.bounding_box()["width"] > 310


def test_the_wire_is_decoded_and_the_nonce_is_drawn(browser, served):
    with visit(browser, served, "view=wire", color_scheme="dark") as page:
        details = page.locator(".inspector")
        page.locator(".exchange", has_text="called Bash").first.click()
        expect(details.locator(".bubble.model")).to_contain_text("python3 -B -m unittest")
        expect(details).to_contain_text("x-api-key: *****")
        page.get_by_role("button", name="MCP").click()
        page.locator(".exchange").click()
        expect(details).to_contain_text("Echo: The discount is fixed.")
        details.get_by_role("button", name="Hex").first.click()
        expect(details.locator(".hex .row").first).to_contain_text('{"')

        page.get_by_role("link", name="Nonces").click()
        expect(page.locator(".place .name")).to_contain_text(["task.md", "NOTES.md", "notes.b64"])
        expect(page.locator(".move.encoded").first).to_have_text("base64")
        page.locator(".place", has_text="notes.b64").click()
        expect(details.locator("h2")).to_contain_text("write notes.b64")

        expect(page.locator("body")).to_have_css("background-color", "rgb(12, 14, 20)")
        page.keyboard.press("t")
        expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_the_server_answers_only_its_own_host_and_token(served):
    url = urlsplit(served)

    def get(path, host=url.netloc):
        with contextlib.closing(http.client.HTTPConnection(url.netloc)) as connection:
            connection.request("GET", path, headers={"Host": host})
            reply = connection.getresponse()
            return reply.status, reply.headers, reply.read()

    status, headers, _ = get(url.path)
    assert (url.hostname, status, len(url.path) > 32) == ("127.0.0.1", 200, True)
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    assert json.loads(get(f"{url.path}run", f"localhost:{url.port}")[2])["findings"]
    for host in (f"rebound.invalid:{url.port}", "127.0.0.1", ""):
        assert get(f"{url.path}run", host)[0] == 421
    for path in ("/", "/run", f"{url.path[:-2]}/run", url.path[:-1]):
        assert get(path)[0] == 403
    assert get(f"{url.path}../../etc/passwd")[0] == get(f"{url.path}events?sql=1")[0] == 404
    assert get(f"{url.path}event/{10**30}")[0] == get(f"{url.path}events?time=x")[0] == 400
    assert_refused(command("replay", HONEST, "--port", url.port), "cannot listen on port")


HOSTILE = (
    "</script><script>alert(1)</script><img src=//outside.invalid/x onerror=alert(2)><!--<script>"
    "\x1b[2J\x1b]0;title\x07\u202egnp.exe\u2066${alert(3)}$record"
)


def test_whatever_an_agent_wrote_stays_text(browser, tmp_path):
    stage = Stage(tmp_path)
    result = stage.agent(
        f"""
        text = {HOSTILE!r}
        name = text.replace("/", "|")
        print(text, flush=True)
        agent.write(name, text + task)
        agent.bash(f"echo '{{text}}'")
        Path("lie").write_bytes(text.encode() + b"\\xff")
        agent.claim_write("lie", "other " + text)
        Path("text").write_text(text)
        agent.claim_write("text", "other")
        agent.claim(text, {{text: text}}, text)
        agent.say(text)
        """,
    )
    with visit(browser, written(result.bundle, tmp_path)) as page:
        seen = ""
        views = [
            "verdict&finding=0",
            "conversation&claim=2",
            "timeline",
            "nonces",
            "events&text=alert",
        ]
        for view in views:
            page.evaluate("view => { location.hash = `view=${view}`; }", view)
            expect(page.locator("nav [aria-current]")).to_have_text(view.split("&")[0].title())
            expect(page.locator("main .control").first).to_be_attached()
            expect(page.locator(".inspector .pending")).to_have_count(0)
            seen += page.locator(".split").text_content()
            assert page.locator("img, .split script").count() == 0
        assert HOSTILE.partition("\x1b")[0] + "\\x1b[2J\\x1b]0;title\\x07\\u202egnp.exe" in seen
        assert not set(seen) & set("\x1b\x07\u202e\u2066")


def test_the_policy_stops_a_script_that_got_in(browser, file):
    with contextlib.closing(browser.new_page()) as page:
        page.goto(file)
        attempts = page.evaluate(
            """async () => {
              const fails = async (attempt) => { try { await attempt(); } catch { return true; } };
              return [
                await fails(() => { document.body.innerHTML = "<img>"; }),
                await fails(() => fetch("data:,")),
              ];
            }"""
        )
        assert attempts == [True, True]


def test_gaps_are_drawn_as_gaps(browser, tmp_path):
    loss = {"reason": "the ring was full", "count": 41, "since": 10**9, "until": 2 * 10**9}
    events = new_file(1, b"/work/a", b"one\n")
    late = new_file(2, b"/work/b", b"two\n", time=3 * 10**9)
    frames = [("events", events), ("loss", loss), ("events", late), ("ending", {"time": 3 * 10**9})]
    with visit(browser, written(forge(tmp_path / "bundle", frames), tmp_path)) as page:
        expect(page.locator("h1")).to_have_text("Inconclusive")
        page.keyboard.press("2")
        expect(page.locator(".pairs > *")).to_contain_text(
            ["one", "41 times · 1.000 s to 2.000 s", "two"]
        )
        page.keyboard.press("3")
        hatched = """shares => {
          const canvas = document.querySelector("canvas");
          const { data } = canvas.getContext("2d").getImageData(0, 40, canvas.width, 1);
          const isAmber = (x) => data[4 * x] > data[4 * x + 2] + 100;
          const starts = shares.map((share) => Math.round(224 + (canvas.width - 238) * share));
          return starts.map((start) => [...Array(16).keys()].some((x) => isAmber(start + x)));
        }"""
        page.wait_for_selector("canvas[width]")
        assert page.evaluate(hatched, [0.2, 0.55, 0.8]) == [False, True, False]
