"""A report as one file. It has no script, and its policy allows none."""

import shlex
from pathlib import Path

import jinja2
from markupsafe import Markup

from onlooker.text import counted, printable
from onlooker.trials import axes, report_wording
from onlooker.trials.analysis import TrialsReport
from onlooker.trials.plan import bundle_of
from onlooker.views.page.document import source_hash, styles

_TEMPLATES = Path(__file__).with_name("templates")


def page(report: TrialsReport, folder: Path) -> bytes:
    def replay(number: int) -> str:
        bundle = bundle_of(folder.absolute(), report.plan.slots[number - 1])
        return shlex.join(["onlooker", "replay", str(bundle)]) if bundle.is_dir() else ""

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        say=report_wording, axes=axes, counted=counted, replay=replay, zip=zip
    )
    style = styles("theme", "frame", "parts", "verdict")
    style += (_TEMPLATES / "page.css").read_text("utf-8")
    template = environment.get_template("page.html")
    return template.render(report=report, style=Markup(style), hash=source_hash(style)).encode()
