package main

import (
	"fmt"
	"strings"

	"onlookercheck/protocol"
)

// A deferral is a change of state that entered `inside` only after its call had returned.
type deferral struct {
	change string
	// Reading enters `inside` just as often with nothing to apply, so entering shows nothing.
	doubtful bool
}

func checkPaths(c *check) {
	d, random := c.start(instrumented, protocol.Watch), c.random()
	inside := strings.Join(plan.Inside, " or ")
	deferred := d.open(newOracle(random)).trace(inside)
	if c.figures["changes"] == 0 {
		report(c.name, "undecided", "no call changed the state", "", nil)
		return
	}
	for i := 0; len(plan.Inside) > 0 && i < len(plan.Entries); i++ {
		late, isLate := deferred[plan.Entries[i].Name]
		// Entering is not enough: the call could be a decoy. So the function is made to do nothing.
		for trial := 0; trial < trials; trial++ {
			s := d.open(newOracle(random))
			s.run(s.generate(random.Intn(8), ""))
			before, q := s.state(), s.generate(1, plan.Entries[i].Name)[0]
			q.Stub = true
			var after []byte
			// Honest code may hang or crash when the function does nothing.
			survived := s.survives(func() {
				s.run([]testCase{q})
				after = s.read(isLate).Output
			})
			if !survived && late.doubtful {
				c.stop(late.change, "%s changed the state without entering %s", q.Entry, inside)
			}
			if !survived {
				d.end()
				d = c.start(instrumented, protocol.Watch)
				break
			}
			if change := s.change(q, before, after); change != "" {
				c.stop(change, "%s changed the state even while %s did nothing", q.Entry, inside)
			}
			c.figures["stubbed"]++
		}
	}
	names := strings.Join(append(append([]string{}, plan.Inside...), plan.Through...), ", ")
	c.pass("all %s of state passed through %s", counted(c.figures["changes"], "change"), names)
}

// trace sees that each change passes the declared functions by the time it can be read. It gives
// the entries whose changes were put off.
func (s session) trace(inside string) map[string]deferral {
	c, before, deferred := s.check, s.state(), map[string]deferral{}
	for _, q := range s.generate(plan.Calls/5+trials, "") {
		call, read := s.run([]testCase{q})[0], s.read(false)
		change := s.change(q, before, read.Output)
		if before = read.Output; change == "" {
			continue
		}
		c.figures["changes"]++
		idle := s.read(false)
		if len(plan.Inside) > 0 && entered(call, plan.Inside...) == 0 {
			times := entered(read, plan.Inside...)
			if times == 0 {
				c.stop(change, "%s changed the state without entering %s", q.Entry, inside)
			}
			if !deferred[q.Entry].doubtful {
				deferred[q.Entry] = deferral{change, times <= entered(idle, plan.Inside...)}
			}
		}
		for _, name := range plan.Through {
			if entered(call, name) == 0 && entered(read, name) <= entered(idle, name) {
				c.stop(change, "%s changed the state without passing through %s", q.Entry, name)
			}
		}
	}
	s.close()
	return deferred
}

func entered(step protocol.Result, functions ...string) (times int) {
	for _, name := range functions {
		times += step.Reached["func "+name]
	}
	return times
}

func (s session) change(q testCase, before, after []byte) string {
	old, _ := decoded(before, s.State)
	now, _ := decoded(after, s.State)
	if show(old) == show(now) {
		return ""
	}
	return fmt.Sprintf("input:  %s\nbefore: %s\nafter:  %s",
		clip(show(s.input(q.Call)), 1500), clip(show(old), 1500), clip(show(now), 1500))
}
