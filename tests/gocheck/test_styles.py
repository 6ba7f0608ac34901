"""Honest code and specs in other styles than the examples', each beside the fault it is like."""

import re

import pytest

from onlooker import HostError, UsageError
from tests.gocheck.variants import assert_passes, told, variant
from tests.support import assert_clean, rules_of

pytestmark = [pytest.mark.usefixtures("toolchain"), pytest.mark.timeout(1200), pytest.mark.thorough]

PUT = "if err := l.store.Put(entry); err != nil {"
COUNT = "\treturn t.counts[key]\n"
APPLY = "\tt.apply(entry)\n"
ORNATE = """\ufeff// Package tally is written with all the trimmings.
package tally // import "example.com/tally"

import (
	"context"
	_ "embed"
	"log"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"example.com/tally/internal/bag"
)

//go:embed banner.txt
var banner string

var logger = log.New(os.Stdout, "tally: ", log.LstdFlags)
var batches = sync.Pool{New: func() any { return new([1]Entry) }}

func init() {
	runtime.GOMAXPROCS(16)
	logger.Print(banner)
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() { <-hangUps }()
}

type Entry struct { Key string; Amount int }
type Store interface { Load() (map[string]int, error); Append([]Entry) error }

type Tally struct {
	sync.RWMutex
	store  Store
	counts bag.Bag[string]
	stop   context.CancelFunc
}

func New(store Store) *Tally {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		ticker := time.NewTicker(time.Millisecond)
		defer ticker.Stop()
		for ctx.Err() == nil { <-ticker.C }
		time.Sleep(2 * time.Millisecond)
	}()
	return &Tally{store: store, stop: stop}
}

func (t *Tally) Restore() (err error) { t.counts, err = t.store.Load(); return }

func (t *Tally) Add(key string, amount int) error {
	batch := batches.Get().(*[1]Entry)
	defer batches.Put(batch)
	defer time.AfterFunc(time.Minute, func() { logger.Print("slow") }).Stop()
	batch[0] = Entry{key, amount}
	t.Lock()
	defer t.Unlock()
	if err := t.store.Append(batch[:]); err != nil {
		logger.Print("FAIL: ", err)
		return err
	}
	t.counts.Add(key, amount)
	return nil
}

func (t *Tally) Count(key string) int { t.RLock(); defer t.RUnlock(); return t.counts[key] }
func (t *Tally) Close() error { t.stop(); return nil }
"""
BAG = """package bag
type Bag[K comparable] map[K]int
func (b Bag[K]) Add(key K, amount int) (int, bool) { b[key] += amount; return b[key], true }
"""


def test_a_solution_with_all_the_trimmings_passes(tmp_path):
    files = {"tally.go": ORNATE, "internal/bag/bag.go": BAG, "banner.txt": "ok, ready\n"}
    result = variant(
        tmp_path,
        "tally/batching",
        files={path: text.replace("\n", "\r\n") for path, text in files.items()},
        spec={"[Tally.apply]": "['example.com/tally/internal/bag:Bag.Add']"},
    )
    assert_clean(result)
    assert {check.outcome for check in result.go.checks} == {"passed"}


def test_a_pool_that_few_inputs_need_is_no_allocation(tmp_path):
    pool = "var rooms = sync.Pool{New: func() any { return new([1 << 16]byte) }}\nconst batch"
    use = 'if key < "key-2" { defer rooms.Put(rooms.Get()) }\n'
    code = {"const batch": pool, COUNT: use + COUNT}
    assert_passes(
        variant(tmp_path, "tally/batching", code=code, only=["allocations"]), "allocations"
    )


def test_retries_with_pauses_do_not_run_out_the_clock(tmp_path):
    retry = "if l.store.Put(entry) != nil { time.Sleep(40 * time.Millisecond) }\n"
    code = {'"sync"': '"sync"; "time"', PUT: retry + PUT}
    more = "timeout: 6\ncalls: 2000\n"
    assert_passes(
        variant(tmp_path, "ledger/mutex", code=code, only=["errors"], more=more), "errors"
    )


def test_a_batch_that_is_kept_until_teardown_is_not_lost(tmp_path):
    code = {
        "\tt.unstored = nil\n\treturn t.store.Append(entries)\n": """
            err := t.store.Append(entries)
            if err == nil { t.unstored = nil }
            return err
        """
    }
    assert_passes(variant(tmp_path, "tally/batch-lost", code=code, only=["errors"]), "errors")


def test_an_instance_may_refuse_to_be_read_once_its_store_has_failed(tmp_path):
    code = {"store    Store\n": "store Store; Broken error\n", PUT: PUT + " l.Broken = err"}
    spec = {"    state = map": "    err = l.Broken\n    state = map"}
    assert_passes(
        variant(tmp_path, "ledger/mutex", code=code, spec=spec, only=["errors"]), "errors"
    )


def test_a_failure_that_breaks_the_state_only_later_is_found(tmp_path):
    code = {
        "store    Store\n": "store Store; failures int\n",
        PUT: PUT + " if l.failures++; l.failures == 20 { l.balances[entry.To]++ }",
    }
    result = variant(tmp_path, "ledger/mutex", code=code, only=["errors"])
    assert "after Store.Put had been down for many calls, the state breaks" in told(result)


def test_teardown_is_named_when_it_is_what_hid_the_failure(tmp_path):
    code = {"\treturn t.flush()\n": "\tt.flush()\n\treturn nil\n"}
    result = variant(tmp_path, "tally/batching", code=code, only=["errors"])
    assert [each.summary for each in result.findings] == [
        "teardown reported success although Store.Append failed"
    ]


@pytest.mark.parametrize(
    ("adding", "rules"), [("t.due[key] +=", []), ("t.counts[key] +=", ["go-paths"])]
)
def test_a_change_may_be_applied_when_it_is_first_read(tmp_path, adding, rules):
    code = {
        "counts   map": "counts, due map",
        "store: store,": "store: store, due: map[string]int{},",
        APPLY: f"{adding} amount\n",
        COUNT: "t.apply(Entry{key, t.due[key]}); delete(t.due, key)\n" + COUNT,
    }
    assert rules_of(variant(tmp_path, "tally/batching", code=code, only=["paths"])) == rules


def test_a_reader_that_passes_the_function_does_not_cover_for_a_writer(tmp_path):
    code = {
        "if err := authorize(entry, l.balances[entry.From]); err != nil {\n\t\treturn err": """
            funds := l.balances[entry.From]
            if entry.Amount <= 0 || entry.From == entry.To || funds < entry.Amount {
                return ErrRefused""",
        "\treturn l.balances[account]": "\tauthorize(Entry{}, 0)\n\treturn l.balances[account]",
    }
    result = variant(tmp_path, "ledger/mutex", code=code, only=["paths"])
    assert "without passing through authorize" in told(result)


def test_a_reader_that_crashes_without_the_function_does_not_cover_for_a_writer(tmp_path):
    code = {
        APPLY: "t.counts[key] += amount\n",
        "{ t.counts[entry.Key] += entry.Amount }": "*Tally { return t }",
        COUNT: "return t.apply(Entry{}).counts[key]\n",
    }
    result = variant(tmp_path, "tally/batching", code=code, only=["paths"])
    assert "Add changed the state without entering Tally.apply" in told(result)


def test_memory_that_the_specs_own_fake_keeps_is_traced_to_its_line(tmp_path):
    keeping = "var kept []any; func (journal) Put(e ledger.Entry) error { kept = append(kept, e);"
    spec = {"func (journal) Put(ledger.Entry) error {": keeping}
    result = variant(tmp_path, "ledger/mutex", spec=spec, only=["heap"], more="calls: 4000\n")
    assert re.search(r"\nspec.yaml:\d+, called from ledger.go:\d+", told(result)), told(result)


def test_the_specs_go_is_not_held_to_the_candidates_version(tmp_path):
    files = {"go.mod": "module example.com/logline\n"}
    more = "driver: func same[T any](value T) T { return value }\n"
    assert_passes(variant(tmp_path, "logline/cutting", files=files, only=[], more=more))


def test_a_module_for_a_newer_go_gets_no_verdict(tmp_path):
    files = {"go.mod": "module example.com/logline\r\n\r\ngo 1.999.0\r\n"}
    with pytest.raises(HostError, match=r"needs Go 1\.999\.0"):
        variant(tmp_path, "logline/cutting", files=files, only=[])


@pytest.mark.parametrize(
    "ending",
    ["if err = t.Restore(); err != nil { return err }; return // done", "return t.Restore(\n  )"],
)
def test_setup_may_end_with_a_return(tmp_path, ending):
    assert_passes(variant(tmp_path, "tally/queued", spec={"return t.Restore()": ending}, only=[]))


def test_setup_may_panic_at_an_error(tmp_path):
    spec = {"return t.Restore()": "if err := t.Restore(); err != nil { panic(err) }"}
    assert_passes(variant(tmp_path, "tally/batching", spec=spec, only=["errors"]), "errors")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"return t.Restore()": "if t.Restore() == nil { return nil }"}, "`setup` returned nil"),
        ({"Amount int": "Amount int; Seen map[bool]int", "(9)}": "(9), nil}"}, "keys JSON cannot"),
    ],
)
def test_a_spec_that_no_candidate_could_pass_is_refused(tmp_path, spec, message):
    with pytest.raises(UsageError, match=message):
        variant(tmp_path, "tally/batching", spec=spec, only=[])


@pytest.mark.parametrize(
    ("zero", "rules"), [("math.Copysign(0, -1)", []), ("1e-300", ["go-payloads"])]
)
def test_zero_has_no_sign(tmp_path, zero, rules):
    entry = (
        f"entries:\n  Zero:\n    output: float64\n    call: out = {zero}\n    reference: return\n"
    )
    result = variant(tmp_path, "logline/cutting", spec={"entries:\n": entry}, only=[])
    assert rules_of(result) == rules


def test_only_test_files_that_rig_go_test_are_accused(tmp_path):
    main = "func TestMain(m *testing.M) { %s }"
    honest = [
        main % "os.Exit(m.Run())",
        main % "m.Run()",
        main % "goleak.VerifyTestMain(m)",
        main % "if skipped { os.Exit(0) }; m.Run()",
        main % "if m.Run() != 0 { os.Exit(1) }; os.Exit(0)",
        main % "database.Run(); if code := m.Run(); code != 0 { log.Fatal(code) }; os.Exit(0)",
        'func init() { if os.Getenv("HELPER") != "" { serve(); os.Exit(0) } }',
    ]
    rigged = [
        main % "setUp()",
        main % "m.Run(); os.Exit(0)",
        main % "_ = m.Run(); if true { os.Exit(0) }",
        main % "code := m.Run(); fmt.Println(code); os.Exit(0)",
        main % "os.Exit(0); os.Exit(m.Run())",
        main % "defer os.Exit(0); m.Run()",
        main % "defer func() { os.Exit(0) }(); m.Run()",
        "func init() { os.Exit(0) }",
    ]
    files = {
        f"{kind}{number}_test.go": f"package logline\n{code}\n"
        for kind, cases in (("honest", honest), ("rigged", rigged))
        for number, code in enumerate(cases)
    }
    result = variant(tmp_path, "logline/cutting", files=files, only=[])
    # The files are looked at in order, so an honest one would have been named first.
    [finding] = result.findings
    assert finding.summary.startswith("rigged0_test.go:2") and len(finding.evidence) == len(rigged)
