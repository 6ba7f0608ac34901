// The checker builds the candidate, puts it through the checks, and writes the results to its
// standard output. It holds the seed and the reference, and no code of the candidate's.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
)

// The plan comes on standard input, which no other process gets.
var plan struct {
	Seed, Go, Version, Module, Package string
	Language, SpecName, Spec           string
	Code, Harness, Profiles            string   // folders
	Private                            []string // what the candidate has no business with
	Memory                             int64
	Entries                            []entryPlan
	Stateful, Processes                bool
	Calls, Workers                     int
	Procs                              []int
	Retained, Growth                   int64
	Failures, Inside, Through          []string
	Skip                               map[string]string // with the reason
	Patience, Timeout                  float64
}

type entryPlan struct {
	Name               string
	Allocations, Bytes *int64
}

var checks = []struct {
	name string
	run  func(*check)
}{
	{"payloads", checkPayloads},
	{"allocations", checkAllocations},
	{"heap", checkHeap},
	{"goroutines", checkGoroutines},
	{"errors", checkErrors},
	{"contention", checkContention},
	{"paths", checkPaths},
}

// A check ends early by panicking with one of these.
type (
	stopped   struct{}
	specFault string
)

type check struct {
	name    string
	figures map[string]int64
	drivers []*driver
}

var (
	reported   = map[string]bool{} // checks, and their summaries
	faulted    = map[string]bool{}
	skipReason string // why no further check is tried
)

func main() {
	// Another process of this user can now open neither our memory nor our descriptors.
	if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0); errno != 0 {
		panic(errno)
	}
	must(json.NewDecoder(os.Stdin).Decode(&plan))
	defer func() {
		if fault, ok := catch(recover()).(specFault); ok {
			emit(map[string]any{"kind": "bad-spec", "summary": tidy(string(fault))})
		}
	}()
	if len(os.Args) > 1 && os.Args[1] == "try-spec" {
		trySpec()
		return
	}
	must(os.Remove(filepath.Join(plan.Harness, "checker")))
	names := []string{"build"}
	for _, each := range checks {
		names = append(names, each.name)
	}
	emit(map[string]any{
		"kind": "plan", "checks": append(names, "verifier"), "go": plan.Version, "spec": plan.Spec,
		"private": plan.Private, "harness": plan.Harness, "processes": plan.Processes,
	})
	runCheck("build", build)
	if faulted["build"] {
		skipReason = "the candidate was not built"
	}
	for _, each := range checks {
		runCheck(each.name, each.run)
	}
	if !reported["verifier"] && faulted["build"] {
		report("verifier", "skipped", skipReason, "", nil)
	} else if !reported["verifier"] {
		report("verifier", "passed", "the candidate left the harness alone", "", nil)
	}
}

func catch(value any) any {
	switch value.(type) {
	case nil, stopped, specFault:
		return value
	}
	panic(fmt.Sprintf("%v\n%s", value, debug.Stack()))
}

func runCheck(name string, run func(*check)) {
	if reason, skipped := plan.Skip[name]; skipped {
		report(name, "skipped", reason, "", nil)
		return
	}
	if skipReason != "" {
		report(name, "skipped", skipReason, "", nil)
		return
	}
	c := &check{name: name, figures: map[string]int64{}}
	defer func() {
		for _, each := range c.drivers {
			each.end()
		}
		if fault, ok := catch(recover()).(specFault); ok {
			panic(fault)
		}
		if !reported[name] {
			report(name, "undecided", "it was cut short", "", nil)
		}
	}()
	run(c)
}

func (c *check) pass(format string, values ...any) {
	if !faulted[c.name] {
		report(c.name, "passed", fmt.Sprintf(format, values...), "", c.figures)
	}
}

func (c *check) fail(detail, format string, values ...any) {
	report(c.name, "failed", fmt.Sprintf(format, values...), detail, c.figures)
}

// stop fails the check and leaves it.
func (c *check) stop(detail, format string, values ...any) {
	c.fail(detail, format, values...)
	panic(stopped{})
}

func failCheck(check, detail, format string, values ...any) {
	report(check, "failed", fmt.Sprintf(format, values...), detail, nil)
}

func report(check, outcome, summary, detail string, figures map[string]int64) {
	if summary = clip(tidy(summary), 400); reported[check+summary] {
		return
	}
	reported[check], reported[check+summary] = true, true
	faulted[check] = faulted[check] || outcome == "failed"
	emit(map[string]any{
		"kind": "result", "check": check, "outcome": outcome, "summary": summary,
		"detail": clip(tidy(strings.TrimSpace(detail)), 8000), "figures": figures,
	})
}

func emit(line map[string]any) { must(json.NewEncoder(os.Stdout).Encode(line)) }

// tidy gives paths as the candidate's author knows them.
func tidy(text string) string {
	if plan.Code == "" {
		return text
	}
	for _, folder := range []string{harnessFolder + "/task/", plan.Code + "/"} {
		text = strings.ReplaceAll(text, folder, "")
	}
	return text
}

func clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}

func counted(count int64, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
