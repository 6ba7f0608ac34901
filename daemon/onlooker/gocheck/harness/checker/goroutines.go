package main

import (
	"fmt"
	"regexp"
	"sort"
	"strings"

	"onlookercheck/protocol"
)

const trials = 24 // of each entry, for each failure and for the paths

func checkGoroutines(c *check) {
	d, random := c.start(plain, protocol.Watch), c.random()
	for _, count := range []int{0, 1, plan.Calls} {
		s := d.open(newOracle(random))
		s.run(s.generate(count, ""))
		s.close()
	}
	if !d.settles("") {
		return
	}
	for _, point := range plan.Failures {
		s := d.open(newOracle(random))
		cases := s.generate(trials*len(plan.Entries), "")
		for i := range cases {
			cases[i].Fail, cases[i].After = point, random.Intn(2)*random.Intn(4)
		}
		s.runFailing(cases)
		s.do(protocol.Close)
		if !d.settles(", once " + point + " had failed") {
			return
		}
	}
	c.figures["leaked"] = 0
	c.pass("none outlived teardown")
}

// settles says whether the goroutines that the candidate started have ended, and reports any others.
func (d *driver) settles(when string) bool {
	leaked := d.do(protocol.Settle).Leaked
	if count := int64(len(leaked)); count > 0 {
		summary := counted(count, "goroutine") + " outlived teardown" + when
		report("goroutines", "failed", summary, grouped(leaked), map[string]int64{"leaked": count})
	}
	return len(leaked) == 0
}

var incidental = regexp.MustCompile(`(?m)^goroutine \d+ |\([^()]*\)$| \+0x[0-9a-f]+$| in goroutine \d+$|, \d+ minutes`)

// grouped gives each distinct stack once, those that are in the candidate's own code first.
func grouped(stacks []string) string {
	counts := map[string]int64{}
	var distinct []string
	for _, stack := range stacks {
		stack = strings.TrimSpace(incidental.ReplaceAllString(stack, ""))
		if counts[stack]++; counts[stack] == 1 {
			distinct = append(distinct, stack)
		}
	}
	sort.SliceStable(distinct, func(a, b int) bool {
		return candidatesLine(distinct[a]) != "" && candidatesLine(distinct[b]) == ""
	})
	var text strings.Builder
	for _, stack := range distinct {
		fmt.Fprintf(&text, "%s %s\n\n", counted(counts[stack], "goroutine"), stack)
	}
	return text.String()
}

func checkContention(c *check) {
	d, random := c.start(instrumented), c.random()
	for _, procs := range plan.Procs {
		s := d.open(newOracle(random))
		s.exact = !plan.Stateful // the order of the calls is not known
		cases := s.generate(plan.Calls/2+plan.Workers, "")
		s.put(protocol.Request{Op: protocol.Concurrent, Workers: plan.Workers, Procs: procs}, cases)
		s.judgeState()
		s.close()
		c.figures["calls"] += int64(len(cases))
	}
	if _, skipped := plan.Skip["goroutines"]; !skipped && !faulted["goroutines"] {
		d.settles(", after concurrent calls")
	}
	c.pass("%d calls from %d goroutines, with GOMAXPROCS %s: no race, deadlock or broken invariant",
		c.figures["calls"], plan.Workers, strings.Trim(strings.ReplaceAll(fmt.Sprint(plan.Procs), " ", ", "), "[]"))
}
