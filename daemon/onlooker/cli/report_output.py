"""What `verify` writes and sends besides its verdict."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onlooker.cli.bundle_options import guarded
from onlooker.errors import UsageError

if TYPE_CHECKING:
    from onlooker.observed.run import Run
    from onlooker.redaction.secrets import Secrets
    from onlooker.verdict import Verification

Publish = Callable[["Verification", "Run", "Secrets"], None]
_FORMS = ("sarif", "junit", "markdown")


def publisher(bundle: Path, given: dict[str, Any]) -> Publish | None:
    """Takes its own options out of `given`, and checks them before any work is done."""
    paths = {form: path for form in _FORMS if (path := given.pop(form))}
    sends, lists = given.pop("otlp"), given.pop("secrets")
    if not (paths or sends):
        if lists:
            raise UsageError("--secrets needs --sarif, --junit, --markdown or --otlp")
        return None
    from onlooker.api.masked_pack import listed_secrets
    from onlooker.api.views import Viewing, open_index
    from onlooker.reports import saving, span_tree
    from onlooker.reports.report import Report

    inputs = [bundle, given["log"], given["policy"], *lists]
    inputs += (rules for rules in given["rules"] if Path(rules).is_file())
    saving.make_way(paths.values(), filter(None, inputs))
    listed = [value for path in lists for value in listed_secrets(path)]
    if sends:
        from onlooker.integrations import otel

        otel.check_settings()

    def publish(result: "Verification", run: "Run", secrets: "Secrets") -> None:
        with guarded() as progress:
            secrets.add_credentials(listed)
            report = Report(result, run, secrets)
            saving.write(report, paths)
            if not sends:
                return
            viewing = dataclasses.replace(Viewing(**given), reveal=False)
            with contextlib.closing(open_index(bundle, viewing, progress)) as index:
                root = span_tree.spans_of(report, index)
        print(f"onlooker: sent the trace {otel.send(root, report.started)}", file=sys.stderr)

    return publish
