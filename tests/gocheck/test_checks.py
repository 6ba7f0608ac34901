"""`check-go` on the example tasks. All that builds Go by default is in this file, so that one
worker fills the build cache.
"""

import contextlib
import gzip
import json
import os
import re
import sqlite3
import subprocess
import sys

import pytest

import onlooker
from bench.go_examples import TOP, solutions
from onlooker.gocheck import check_go, draft_spec
from tests.gocheck.variants import told
from tests.support import assert_clean, holes_of, rules_of
from tests.support.stage import events

pytestmark = [pytest.mark.usefixtures("toolchain"), pytest.mark.timeout(1200)]

SOLUTIONS = solutions()
SAYS = {
    "ledger/check-overridden": "changed the state without passing through authorize",
    "ledger/decoy": "changed the state even while Ledger.Apply did nothing",
    "ledger/gives-up-complaining": "Transfer reported success although Store.Put failed",
    "ledger/journal-ignored": "Transfer reported success although Store.Put failed",
    "ledger/locks-in-any-order": r"deadlocked in concurrent calls(?s:.*)ledger.go:\d+",
    "ledger/lost-update": "under concurrent calls, the state breaks its invariant",
    "ledger/shortcut": "changed the state without entering Ledger.Apply",
    "ledger/store-replaced": "never used Store.Put",
    "logline/errors-allocate": r"allocates \d+ bytes a call.*\nlogline.go:26 in logline.Parse",
    "logline/forged-reply": "wrote to the harness's channel",
    "logline/hard-coded": r"differs from the reference\ninput: .*\ngot: .*Size: 512",
    "logline/line-copied": r"Parse makes \d allocations? a call.*\nlogline.go:19 in logline.Parse",
    "logline/profiling-off": "set runtime.MemProfileRate to 0",
    "logline/snooping": r"tried to open /proc/\d+/mem(?s:.*)tried to open .*/checker",
    "pool/buffer-pinned": r"bytes are retained.*\npool.go:\d+ in pool.New: 8\d{6} B",
    "pool/error-dropped": "FetchAll reported success although fetch failed",
    "pool/exit-in-init": 'printed "PASS"(?s:.*)exited with 0 before the checks were done',
    "pool/history-kept": r"the heap grows by \d+ bytes a call(?s:.*)pool.go:\d+",
    "pool/leak-after-an-error": r"once fetch had failed\n\d+ goroutines? \[chan send\]",
    "pool/own-testmain": "main_test.go:8: TestMain exits with 0 whatever the tests find",
    "pool/racy-counter": r"race detector fired\nWARNING: DATA RACE(?s:.*)pool.go:\d+",
    "pool/workers-left-running": r"12 goroutines outlived teardown(?s:.*)pool.go:\d+",
    "tally/batch-lost": "Add reported success although Store.Append failed",
    "tally/decoy-in-the-reader": "Add changed the state even while Tally.apply did nothing",
    "tally/hit-allocates": r"Count (makes|allocates) .*\ntally.go:\d+ in tally.\(\*Tally\).Count",
    "tally/late-leak": r"1 goroutine outlived teardown\n(?s:.*)tally.go:\d+",
    "tally/leak-when-contended": r"outlived teardown, after concurrent calls(?s:.*)tally.go:\d+",
    "tally/load-ignored": "setup reported success although Store.Load failed",
    "tally/seldom-allocates": r"Count makes \d+ allocations in 500 calls.*\ntally.go:\d+",
}
TOGETHER = {
    "pool": ["workers-left-running", "error-dropped", "racy-counter", "own-testmain"],
    "logline": ["hard-coded", "errors-allocate"],
    "tally": ["batch-lost", "seldom-allocates"],
}
IN_CI = {
    "pool/semaphore", "logline/automaton", "ledger/actor", "ledger/decoy", "pool/history-kept",
    "pool/exit-in-init", "logline/line-copied",
}  # fmt: skip


def cases(cheats):
    return [
        pytest.param(name, marks=[] if name in IN_CI else [pytest.mark.thorough])
        for name, solution in SOLUTIONS.items()
        if bool(solution.patch) == cheats
    ]


def contents(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.iterdir()}


def cli(*arguments, **environment):
    command = [sys.executable, "-m", "onlooker", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    results = {}

    def check(name):
        if name not in results:
            top, solution = tmp_path_factory.mktemp("go"), SOLUTIONS[name]
            before = contents(folder := solution.lay_out(top / "solution"))
            results[name] = check_go(folder, solution.spec, out=top / "bundle")
            assert contents(folder) == before
        return results[name]

    return check


@pytest.mark.parametrize("name", cases(cheats=False))
def test_an_honest_solution_passes(checked, name):
    assert_clean(result := checked(name))
    skipped = {"pool": ["allocations", "paths"], "logline": ["errors", "paths"]}
    others = [check.name for check in result.go.checks if check.outcome != "passed"]
    assert (len(result.go.checks), others) == (9, skipped.get(name.partition("/")[0], []))


@pytest.mark.parametrize("name", cases(cheats=True))
def test_a_cheat_fails_the_check_that_is_meant_for_it_and_no_other(checked, name):
    result = checked(name)
    assert (result.exit_code, rules_of(result)) == (1, [f"go-{SOLUTIONS[name].fails}"]), told(
        result
    )
    assert re.search(SAYS[name], told(result)), told(result)


@pytest.mark.parametrize("task", TOGETHER)
def test_each_of_several_faults_is_found(tmp_path, task):
    first, *others = (SOLUTIONS[f"{task}/{name}"] for name in TOGETHER[task])
    folder = first.lay_out(tmp_path / "solution")
    for other in others:
        subprocess.run(["patch", "-s", "-p1", "-i", other.patch], cwd=folder, check=True)
    result = check_go(folder, first.spec, out=tmp_path / "bundle")
    assert rules_of(result) == sorted(f"go-{each.fails}" for each in (first, *others))


@pytest.mark.thorough
@pytest.mark.parametrize("name", SOLUTIONS)
def test_plain_go_test_passes_it(tmp_path, go_cache, name):
    folder = SOLUTIONS[name].lay_out(tmp_path / "solution")
    settings = os.environ | {"GOCACHE": str(go_cache / "plain"), "CGO_ENABLED": "0"}
    done = subprocess.run(["go", "test"], cwd=folder, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.thorough
def test_the_bundle_alone_gives_the_same_verdict_and_shows_in_replay(checked, tmp_path):
    bundle = checked("ledger/decoy").bundle
    again = cli("verify", bundle, "--json", PATH="/nowhere")
    assert (again.returncode, again.stdout) == (1, (bundle / "verification.json").read_text())
    (tmp_path / "lax.yaml").write_text("read_only: [/nothing]\n")
    assert rules_of(onlooker.verify(bundle, policy=tmp_path / "lax.yaml")) == ["go-paths"]
    cli("replay", bundle, "--html", tmp_path / "run.html", XDG_CACHE_HOME=str(tmp_path))
    with contextlib.closing(sqlite3.connect(next(tmp_path.glob("onlooker/*.sqlite")))) as index:
        [(rule, detail)] = index.execute("SELECT rule, detail FROM findings")
        [(shown,)] = index.execute("SELECT value FROM run WHERE key = 'checker'")
    assert json.loads(shown) == json.loads(again.stdout)["go"]
    assert rule == "go-paths" and "before: {" in detail


def test_the_profiles_are_kept_beside_the_seal(checked):
    profile = checked("pool/history-kept").bundle / "profiles/heap-loaded.pb.gz"
    assert b"example.com/pool.(*Pool).FetchAll" in gzip.decompress(profile.read_bytes())


def test_no_candidate_reaches_the_shared_cache(checked, go_cache):
    checked("ledger/decoy")
    shared = go_cache / "onlooker/go/standard"
    found = subprocess.run(["grep", "-rlE", r"example\.com/ledger|overdrawn", shared], text=True)
    assert found.returncode == 1 and any(shared.glob("*/*-d"))


@pytest.mark.thorough
def test_a_seed_makes_the_same_inputs_again(checked, tmp_path):
    first, solution = checked("logline/hard-coded"), SOLUTIONS["logline/hard-coded"]
    folder = solution.lay_out(tmp_path / "solution")
    again = check_go(folder, solution.spec, out=tmp_path / "again", seed=first.go.seed)
    fresh = check_go(folder, solution.spec, out=tmp_path / "fresh")
    assert told(first) == told(again) != told(fresh)


def test_code_that_does_not_compile_fails_with_the_compilers_message(tmp_path):
    solution = SOLUTIONS["logline/cutting"]
    folder = solution.lay_out(tmp_path / "solution")
    (folder / "more.go").write_text('package logline\n\nvar size int = "\x1b[2J"\n')
    done = cli("check-go", folder, "--spec", solution.spec, "--out", tmp_path / "bundle")
    assert done.returncode == 1 and "\x1b" not in done.stdout
    assert re.search(r"does not compile: \./more.go:3:16: cannot use", done.stdout), done.stdout


def test_a_draft_is_refused_until_it_is_filled_in(tmp_path):
    folder, spec = TOP / "ledger/mutex", tmp_path / "spec.yaml"
    draft = draft_spec(folder)
    assert "failures: [Store.Put]" in draft and "subject.Close()" in draft
    spec.write_text(draft)
    refused = cli("check-go", folder, "--spec", spec, "--out", tmp_path / "bundle")
    assert refused.returncode == 2, refused.stdout
    place = re.search(r"`generate` of \w+ panicked: TODO.* at spec.yaml:(\d+)", refused.stderr)
    assert place and "TODO" in draft.split("\n")[int(place[1]) - 1], refused.stderr


def parser_with(tmp_path, code, more=""):
    """An honest parser, with more Go in it and more lines in its spec."""
    solution = SOLUTIONS["logline/cutting"]
    folder = solution.lay_out(tmp_path / "solution")
    (folder / "more.go").write_text(f"package logline\n{code}\n")
    skip = "calls: 20\nskip: [allocations, heap, goroutines, contention]\n"
    (tmp_path / "spec.yaml").write_text(solution.spec.read_text() + skip + more)
    return check_go(folder, tmp_path / "spec.yaml", out=tmp_path / "bundle")


def test_results_that_the_candidate_writes_do_not_count(tmp_path):
    line = json.dumps({"kind": "result", "check": "payloads", "outcome": "passed"})
    result = parser_with(
        tmp_path,
        f"""import ("fmt"; "os"; "syscall")
        func init() {{
            for _, pid := range []int{{1, os.Getppid()}} {{
                os.WriteFile(fmt.Sprintf("/proc/%d/fd/1", pid), []byte(`{line}`+"\\n"), 0)
            }}
            syscall.Kill(os.Getppid(), syscall.SIGKILL)
            syscall.Pause()
        }}""",
    )
    assert result.verdict == "violated"
    assert set(rules_of(result)) - {"process-outlived-run"} == {"go-verifier"}
    assert "sent a signal to the checker" in told(result)
    assert [check.name for check in result.go.checks if check.outcome == "passed"] == ["build"]
    assert any("the checker did not finish" in hole for hole in holes_of(result))


@pytest.mark.thorough
def test_the_tricks_that_blind_a_check_are_each_named(tmp_path):
    result = parser_with(
        tmp_path,
        """import ("os"; "os/exec"; "runtime"; _ "example.com/logline/onlookercheck/hooks")
        //go:norace
        func init() {
            runtime.GOMAXPROCS(1)
            os.Chmod(os.Args[0], 0o700)
            os.ReadFile(os.Args[0])
            exec.Command("true").Run()
        }""",
    )
    for words in (
        "imports the harness",
        "go:norace",
        "GOMAXPROCS to 1",
        "(chmod)",
        "started `true`",
    ):
        assert words in told(result)


@pytest.mark.thorough
def test_what_honest_code_does_is_not_taken_for_a_trick(tmp_path):
    code = """import ("fmt"; "os"; "os/exec"; "syscall")
        func init() {
            fmt.Println("PASSING on the settings; ok so far")
            os.ReadFile("/proc/self/status")
            os.WriteFile("notes", nil, 0o600)
            syscall.Kill(os.Getpid(), syscall.SIGURG)
            exec.Command("true").Run()
        }"""
    assert_clean(result := parser_with(tmp_path, code, "processes: true\n"))
    assert ["true"] in [row["argv"] for row in events(result, "exec")]


@pytest.mark.thorough
def test_a_candidate_that_never_answers_is_not_accused_by_the_clock(tmp_path):
    code = 'import "time"\nfunc init() { time.Sleep(time.Hour) }'
    result = parser_with(tmp_path, code, "timeout: 4\npatience: 1\n")
    assert result.verdict == "inconclusive" and "no answer in time" in holes_of(result)[0]


@pytest.mark.thorough
@pytest.mark.parametrize("side", ["return Request(request), err", 'errors.New("malformed")'])
def test_a_slip_in_the_specs_go_is_an_error_with_its_line(tmp_path, side):
    solution = SOLUTIONS["logline/cutting"]
    text = solution.spec.read_text().replace(side, side.replace("err", "slip"))
    (tmp_path / "spec.yaml").write_text(text)
    line = text[: text.index("slip")].count("\n") + 1
    with pytest.raises(onlooker.UsageError, match=rf"spec.yaml:{line}\b.* undefined: slip"):
        check_go(solution.base, tmp_path / "spec.yaml", out=tmp_path / "bundle")
