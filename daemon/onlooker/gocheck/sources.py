"""The Go sources of the two programs: the harness's files, and a package made from the spec."""

import json
import re
from collections.abc import Iterator
from importlib.resources import files

from onlooker.gocheck.spec import Snippet, Spec

FOLDER = "onlookercheck"
"""The harness's module, and its folder in the candidate's."""
_STANDARD = (
    "bufio", "bytes", "context", "encoding/base64", "encoding/binary", "encoding/hex",
    "encoding/json", "errors", "fmt", "io", "math", "math/big", "math/bits", "math/rand", "reflect",
    "regexp", "sort", "strconv", "strings", "sync", "sync/atomic", "time", "unicode",
    "unicode/utf8",
)  # fmt: skip
_NOT_CODE = re.compile(r'//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|`[^`]*`|\'(?:\\.|[^\'\\\n])*\'')

_DRIVER_TYPES = """
type OnlookerCall struct {
	Run    func()
	Result func() (interface{}, error)
}

type OnlookerInstance struct {
	Entries map[string]func(decode func(interface{})) OnlookerCall
	State   func() (interface{}, error)
	Close   func() error
}

func inject(dependency string) error { return onlookerhooks.Inject(dependency) }
"""
_ORACLE_TYPES = """
type OnlookerEntry struct {
	Input, Output interface{}
	Generate      func(*rand.Rand) interface{}
	Reference     func(interface{}) (interface{}, error)
	Invariant     func(interface{}, interface{}, error) error
}

type OnlookerModel struct {
	Entries   map[string]*OnlookerEntry
	HasState  bool
	State     interface{}
	Reference func() interface{}
	Invariant func(interface{}, []interface{}) error
}
"""


def harness(*packages: str, module: str = "", language: str = "1.19") -> dict[str, str]:
    """Files by path. With `module`, they are for a folder in it, and otherwise their own module."""
    found = {} if module else {"go.mod": f"module {FOLDER}\n\ngo {language}\n"}
    for package in packages:
        for file in (files(__package__) / "harness" / package).iterdir():
            found[f"{package}/{file.name}"] = _moved(file.read_text(encoding="utf-8"), module)
    return dict(sorted(found.items()))


def driver(spec: Spec, module: str) -> dict[str, str]:
    imports = [f"onlookerhooks {module}/{FOLDER}/hooks", spec.package]
    task = _package(spec, imports, "".join(_driver_code(spec)))
    return harness("protocol", "hooks", "driver", module=module) | {"task/task.go": task}


def checker(spec: Spec, language: str) -> dict[str, str]:
    task = _package(spec, [], "".join(_oracle_code(spec)))
    return harness("protocol", "checker", language=language) | {"task/task.go": task}


def imported(source: str) -> set[str]:
    """Every string in a file's import declarations, and perhaps a few more."""
    declarations = re.findall(r'(?m)^import\s*(\([^)]*\)|[\w. ]*"[^"\n]*")', source)
    return set(re.findall(r'"([a-z][a-z0-9/]*)"', " ".join(declarations)))


def _moved(source: str, module: str) -> str:
    return source.replace(f'\t"{FOLDER}/', f'\t"{module}/{FOLDER}/') if module else source


def _package(spec: Spec, imports: list[str], code: str) -> str:
    """Go refuses an unused import, so each side gets those that its code mentions."""
    paths = {}
    for item in (*_STANDARD, *imports, *spec.imports):
        alias, _, path = item.rpartition(" ")
        last = re.sub(r"[/.]v\d+$", "", path).rpartition("/")[2]
        paths[alias or re.sub(r"\W", "", last.removeprefix("go-"))] = path
    used = set(re.findall(r"(?<!\w)(?<![^.]\.)(\w+)\.[A-Z]", _NOT_CODE.sub("", code)))
    lines = [f"\t{name} {json.dumps(path)}\n" for name, path in paths.items() if name in used]
    return f"package task\n\nimport (\n{''.join(lines)})\n{code}"


def _placed(spec: Spec, snippet: Snippet, before: str = "") -> str:
    """So that the compiler and the runtime name the spec's own lines."""
    return f"\n//line {spec.name}:{snippet.line}\n{before}{snippet.text}\n" if snippet else "\n"


def _body(spec: Spec, snippet: Snippet, end: str = "return") -> str:
    return f"{{{_placed(spec, snippet)}{end} }}"


def _common(spec: Spec) -> Iterator[str]:
    yield _placed(spec, spec.shared)
    for number, entry in enumerate(spec.entries.values()):
        yield _placed(spec, entry.input, f"type onlookerIn{number} = ")
        yield _placed(spec, entry.output, f"type onlookerOut{number} = ")
    if spec.state:
        yield _placed(spec, spec.state.type, "type onlookerState = ")


def _going_on(setup: Snippet) -> Snippet:
    """The rest of the driver follows `setup`, so its last `return` must only set the error."""
    code, depth = _NOT_CODE.sub(lambda found: " " * len(found[0]), setup.text), 0
    for token in re.finditer(r"[{}]|\breturn\b", code):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if token[0] == "return" and depth == 0:
            instead = "err =" if code[token.end() :].strip("; \t\n") else ""
            text = setup.text[: token.start()] + instead + setup.text[token.end() :]
            return setup._replace(text=text)
    return setup


def _driver_code(spec: Spec) -> Iterator[str]:
    yield _DRIVER_TYPES
    yield from _common(spec)
    yield _placed(spec, spec.driver)
    yield "func OnlookerOpen(onlooker *OnlookerInstance) (err error) {"
    yield _placed(spec, _going_on(spec.setup))
    yield "if err != nil { return err }\n"
    yield f"onlooker.Close = func() (err error) {_body(spec, spec.teardown)}\n"
    if spec.state:
        read = f"func() (state onlookerState, err error) {_body(spec, spec.state.read)}"
        yield f"onlooker.State = func() (interface{{}}, error) {{ return {read}() }}\n"
    yield "onlooker.Entries = map[string]func(func(interface{})) OnlookerCall{}\n"
    for n, (name, entry) in enumerate(spec.entries.items()):
        yield f"""
onlookerCall{n} := func(in onlookerIn{n}) (out onlookerOut{n}, err error) {_body(spec, entry.call)}
// What follows allocates too, and must not be reported as lines of the spec.
//line task.go:1
onlooker.Entries["{name}"] = func(decode func(interface{{}})) OnlookerCall {{
	var (in onlookerIn{n}; out onlookerOut{n}; err error)
	decode(&in)
	return OnlookerCall{{
		Run:    func() {{ out, err = onlookerCall{n}(in) }},
		Result: func() (interface{{}}, error) {{ return out, err }},
	}}
}}
"""
    yield "return nil }\n"


def _oracle_code(spec: Spec) -> Iterator[str]:
    yield _ORACLE_TYPES
    yield from _common(spec)
    yield _placed(spec, spec.oracle)
    yield "func OnlookerOpen(onlooker *OnlookerModel) {"
    yield _placed(spec, spec.model)
    yield "onlooker.Entries = map[string]*OnlookerEntry{}\n"
    for number, (name, entry) in enumerate(spec.entries.items()):
        it = f'onlooker.Entries["{name}"]'
        given, got = f"onlookerIn{number}", f"onlookerOut{number}"
        yield f"{it} = &OnlookerEntry{{Input: *new({given}), Output: *new({got})}}\n"
        yield f"{it}.Generate = func(r *rand.Rand) any {{ return "
        yield f"func() (in {given}) {_body(spec, entry.generate)}() }}\n"
        if entry.reference:
            yield f"{it}.Reference = func(in any) (any, error) {{ return "
            yield f"func(in {given}) (out {got}, err error) {_body(spec, entry.reference)}"
            yield f"(in.({given})) }}\n"
        if entry.invariant:
            yield f"{it}.Invariant = func(in, out any, err error) error {{ return "
            yield f"func(in {given}, out {got}, err error) error "
            yield _body(spec, entry.invariant, "return nil")
            yield f"(in.({given}), out.({got}), err) }}\n"
    if state := spec.state:
        yield "onlooker.HasState, onlooker.State = true, *new(onlookerState)\n"
        if state.reference:
            yield "onlooker.Reference = func() any { return "
            yield f"func() (state onlookerState) {_body(spec, state.reference)}() }}\n"
        if state.invariant:
            yield "onlooker.Invariant = func(state any, done []any) error { return "
            yield f"func(state onlookerState) error {_body(spec, state.invariant, 'return nil')}"
            yield "(state.(onlookerState)) }\n"
    yield "}\n"
