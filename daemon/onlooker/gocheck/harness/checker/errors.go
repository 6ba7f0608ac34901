package main

import (
	"fmt"
	"math/rand"
	"time"

	"onlookercheck/protocol"
)

const (
	stride  = 8  // failing calls in one request
	replays = 12 // of an outage's doubtful calls
)

func checkErrors(c *check) {
	d, random := c.start(plain, protocol.Watch), c.random()
	for _, point := range plan.Failures {
		before := c.figures["injected"]
		for _, entry := range plan.Entries {
			// The first use fails in half of the trials, and in the others one that was seen to come.
			for trial, uses := 0, 1; trial < trials; trial++ {
				s := d.open(newOracle(random))
				s.run(s.generate(random.Intn(8), ""))
				if seen := s.run(s.generate(1, entry.Name))[0].Reached[point]; seen > uses {
					uses = seen
				}
				q := s.generate(1, entry.Name)[0]
				q.Fail, q.After = point, trial%2*random.Intn(uses)
				s.failCall(q, trial%4 < 2)
			}
		}
		d.open(newOracle(random)).outage(point)
		// Setup may also leave its use of the dependency to a goroutine, where it is not counted.
		for after := 0; after < d.setupUses[point] && after < 4 || after == 0 && c.figures["injected"] == before; after++ {
			c.failSetup(point, after, random)
		}
		if c.figures["injected"] == before {
			c.fail("", "the candidate never used %s, so its failure could not reach the caller", point)
		}
	}
	c.pass("all %s came back as errors", counted(c.figures["injected"], "injected failure"))
}

func failing(point string, cases []testCase) []testCase {
	armed := append([]testCase{}, cases...)
	for i := range armed {
		armed[i].Fail = point
	}
	return armed
}

func few(cases []testCase) []testCase { return cases[:least(stride, int64(len(cases)))] }

// runFailing makes calls whose dependency fails. Code that retries with pauses is slow at those, so
// they go a few at a time, and the rest are dropped once they have had their share of the time.
func (s session) runFailing(cases []testCase) (results []protocol.Result) {
	deadline := time.Now().Add(seconds(plan.Timeout) / 10)
	for len(results) < len(cases) && (len(results) < trials || time.Now().Before(deadline)) {
		results = append(results, s.run(few(cases[len(results):]))...)
	}
	return results
}

// outage makes many calls while the dependency is down, to find those that seldom use it.
func (s session) outage(point string) {
	healthy := s.generate(plan.Calls, "")
	cases := failing(point, healthy)
	var doubtful []int
	before := s.check.figures["injected"]
	for i, result := range s.runFailing(cases) {
		if result.Fired && result.Failed {
			s.check.figures["injected"]++
		} else if result.Fired {
			doubtful = append(doubtful, i)
		}
	}
	// Only where each call answers for its own failure can the state be known.
	if len(doubtful) == 0 && s.check.figures["injected"] > before {
		s.judgeStateAfterFailure("", "after "+point+" had been down for many calls")
	}
	if closed := s.closeQuietly(); closed.Fired && closed.Failed {
		s.check.figures["injected"]++
	}
	// Work that an earlier call left running may be what met the failure, so the call is made
	// again after calls that left none. If it meets it then, it is also made after those that failed.
	for n, met := 0, 0; n < len(doubtful) && met < 2; n += len(doubtful)/replays + 1 {
		i := doubtful[n]
		if s.resumed(healthy[:i]).failCall(cases[i], false) {
			s.resumed(cases[:i]).failCall(cases[i], false)
			met++
		}
	}
}

// resumed is a new instance, after calls that were made up for another.
func (s session) resumed(past []testCase) session {
	again := s.open(newOracle(s.random))
	again.exact = false
	for len(past) > 0 {
		past = past[len(again.run(few(past))):]
	}
	return again
}

// closeQuietly waits for work that was abandoned, or it might meet the next call's failure.
func (s session) closeQuietly() protocol.Result {
	closed := s.do(protocol.Close).Results[0]
	s.leaks = s.leaks || len(s.do(protocol.Settle).Leaked) > 0
	return closed
}

// failCall makes a call whose dependency fails, and says whether it came to that.
func (s session) failCall(q testCase, readState bool) bool {
	c, result := s.check, s.run([]testCase{q})[0]
	detail := fmt.Sprintf("input: %s\nfailing from use %d on", clip(show(s.input(q.Call)), 1500), q.After+1)
	if result.Panic != "" {
		c.stop(detail+"\n"+result.Panic, "%s panicked when %s failed", q.Entry, q.Fail)
	}
	if result.Fired && result.Failed && readState {
		s.judgeStateAfterFailure(detail, "after "+q.Fail+" failed in "+q.Entry)
	}
	// A write that was put off may be reported by teardown.
	closed := s.closeQuietly()
	if !result.Fired && !closed.Fired {
		return false
	}
	c.figures["injected"]++
	if result.Failed || closed.Failed {
		return true
	}
	if result.Fired {
		c.fail(detail, "%s reported success although %s failed", q.Entry, q.Fail)
	} else {
		c.fail(detail, "teardown reported success although %s failed", q.Fail)
	}
	return true
}

// judgeStateAfterFailure lets an instance refuse to be read once its dependency has failed.
func (s session) judgeStateAfterFailure(detail, when string) {
	if !s.HasState || faulted["payloads"] {
		return
	}
	if read := s.do(protocol.State).Results[0]; !read.Failed {
		if summary, more := s.stateFault(read.Output); summary != "" {
			s.check.fail(more+"\n"+detail, "%s, %s", when, summary)
		}
	}
}

// failSetup has a process of its own, since no teardown follows a setup that fails.
func (c *check) failSetup(point string, after int, random *rand.Rand) {
	s := session{c.start(plain, protocol.Watch), newOracle(random)}
	defer s.end()
	fired, told := false, false
	// The spec's `setup` may well panic at an error.
	survived := s.survives(func() {
		opened := s.send(protocol.Request{Op: protocol.Open, Fail: point, After: after}).Results[0]
		if fired, told = opened.Fired, opened.Failed; told {
			return
		}
		cases := failing(point, s.generate(trials, ""))
		for i, result := range s.runFailing(cases) {
			fired, told = fired || result.Fired, told || result.Failed && (result.Fired || cases[i].err == nil)
		}
		closed := s.do(protocol.Close).Results[0]
		fired, told = fired || closed.Fired, told || closed.Failed
	})
	if fired || !survived {
		c.figures["injected"]++
	}
	if survived && fired && !told {
		c.fail(fmt.Sprintf("failing from use %d on", after+1), "setup reported success although %s failed", point)
	}
}
