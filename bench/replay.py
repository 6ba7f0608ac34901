"""How soon a large run opens in the browser, and how long a seek takes. Needs root and Chromium."""

import random
import subprocess
import time
from collections.abc import Iterator
from statistics import median

from playwright.sync_api import Browser, sync_playwright

from bench import tools
from bench.workloads import Workload, writing

_OPENINGS, _SEEKS = 5, 30
# Each is timed in the page, from the change of address to the frame after the one that shows it.
_SEEK = """async ([place, selector, text]) => {
  const frame = () => new Promise(requestAnimationFrame);
  const began = performance.now();
  const old = document.querySelector(selector);
  location.hash = place;
  const isThere = (now) => now && (text ? now.textContent.startsWith(text) : now !== old);
  while (!isThere(document.querySelector(selector)) || document.querySelector(".pending")) {
    if (performance.now() - began > 30000) throw new Error(`${place} was never shown`);
    await frame();
  }
  await frame();
  return performance.now() - began;
}"""


def _workloads() -> Iterator[Workload]:
    yield writing("1,000,000 writes by 16 processes", 16, 62_500, 64)
    many = writing("", 1, 1_000_000, 64)
    script = f"for ((i = 0; i < 2000; i++)); do /bin/echo $i > f$i; done; {many.script}"
    yield Workload(
        "The same by one, after 2,000 processes that each write a file", script, many.prepare
    )


def _visit(
    browser: Browser, bundle: str, environment: dict[str, str], seeks: int, size: tuple[int, float]
) -> tuple[float, list[float]]:
    """Seconds from the command to the verdict on the screen, and milliseconds for each seek."""
    page, chance, times = browser.new_page(), random.Random(7), []
    command, began = [*tools.ONLOOKER, "replay", bundle], time.monotonic()
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        assert server.stdout
        try:
            page.goto(server.stdout.readline().strip())
            page.wait_for_selector("h1")
            opened = time.monotonic() - began
            for _ in range(seeks):
                moment = round(chance.uniform(0, size[1]), 3)
                place = [f"view=timeline&t={moment}", ".clock", f"{moment:.3f}"]
                times.append(page.evaluate(_SEEK, place))
            for _ in range(seeks):
                seq = chance.randrange(1, size[0])
                place = [f"view=events&from={seq}&event={seq}", "main .event", ""]
                times.append(page.evaluate(_SEEK, place))
        finally:
            page.close()
            server.terminate()
    return opened, times


def _measure(browser: Browser, trial: tools.Trial) -> list[str]:
    trial.run(tools.recording(trial))
    bundle, environment = str(trial.top / "bundle"), trial.environment
    query = [*tools.ONLOOKER, "query", bundle, "SELECT count(*), max(time) FROM events"]
    answer = subprocess.check_output(query, env=environment, text=True)
    count, duration = answer.split()[-2:]
    visits = [
        _visit(browser, bundle, environment, _SEEKS * (not number), (int(count), float(duration)))
        for number in range(_OPENINGS)
    ]
    openings, seeks = [opened for opened, _ in visits], visits[0][1]
    return [
        f"{int(count):,}",
        f"{median(openings):.2f} s (at most {max(openings):.2f})",
        *(
            f"{median(part):.0f} ms (at most {max(part):.0f})"
            for part in (seeks[:_SEEKS], seeks[_SEEKS:])
        ),
    ]


def rows() -> Iterator[list[str]]:
    yield ["Run", "Events", "Opening", "Seek to a time", "Seek to an event"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
        for workload in _workloads():
            with tools.only_trial(workload) as trial:
                yield [workload.title, *_measure(browser, trial)]
