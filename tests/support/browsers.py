"""The replay page in real browsers. No test may see a console error, or a stray request."""

import contextlib
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from onlooker.api.views import Viewing, open_index
from onlooker.views.page import document, offline
from onlooker.views.page.server import ReplayServer
from tests.support import need, need_program
from tests.support.story import SIGNER, Story

_DESKTOP = {"width": 1440, "height": 900}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def browser(playwright):
    need_program("chromium")
    with contextlib.closing(playwright.chromium.launch(executable_path="/usr/bin/chromium")) as it:
        yield it


@pytest.fixture(scope="module")
def firefox(playwright):
    need(path := shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox")
    options = {"channel": "moz-firefox", "firefox_user_prefs": {"network.dns.disabled": True}}
    with contextlib.closing(playwright.firefox.launch(executable_path=path, **options)) as it:
        yield it


@contextlib.contextmanager
def visit(browser, address, place="", **options):
    """A browser keeps one tab for the visits that need no `options`, since a new one is dear."""
    with contextlib.ExitStack() as stack:
        if options or not browser.contexts:
            page = browser.new_page(viewport=_DESKTOP, **options)
            if options:
                stack.callback(page.close)
        else:
            (page,) = browser.contexts[0].pages
        troubles, requests = [], []
        listeners = {
            "console": lambda said: troubles.extend([said.text] * (said.type == "error")),
            "pageerror": lambda error: troubles.append(error.stack),
            "dialog": lambda dialog: (troubles.append(dialog.message), dialog.dismiss()),
            "request": lambda request: requests.append(request.url),
        }
        stack.callback(page.goto, "about:blank")
        for listener in listeners.items():
            page.on(*listener)
            stack.callback(page.remove_listener, *listener)
        page.set_viewport_size(_DESKTOP)
        page.goto(f"{address}#{place}")
        expect(page.locator("nav a")).to_have_count(6)
        yield page
        page.evaluate("localStorage.clear()")
        expect(page.get_by_text("could not be loaded")).to_have_count(0)
        assert troubles == []
        assert requests or browser.browser_type.name == "firefox"  # which does not list files
        assert all(url.startswith((address, "data:")) for url in requests)


@contextlib.contextmanager
def serving(index):
    with ReplayServer(index) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()


_ELSEWHERE = [pytest.param(way, marks=pytest.mark.thorough) for way in ("file", "file-in-firefox")]


@pytest.fixture(params=["served", *_ELSEWHERE])
def replay(request, tmp_path):
    """Opens a story or a bundle at a place, under the options of `Viewing`."""
    with contextlib.ExitStack() as stack:

        def opened(run, place="", **options):
            if isinstance(run, Story):
                run, options = run.seal(), {"trust": [SIGNER]} | options
            index = stack.enter_context(contextlib.closing(open_index(run, Viewing(**options))))
            if request.param == "served":
                address = stack.enter_context(serving(index))
            else:
                file = tmp_path / f"{index.path.stem}.html"
                with file.open("w", encoding="utf-8") as text:
                    document.write_offline(offline.record(index), text)
                address = file.as_uri()
            name = "firefox" if "firefox" in request.param else "browser"
            return stack.enter_context(visit(request.getfixturevalue(name), address, place))

        yield opened


def go(page, place):
    page.evaluate("place => { location.hash = place; }", place)
