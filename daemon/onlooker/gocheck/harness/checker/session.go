package main

import "onlookercheck/protocol"

// A session is one instance of the candidate's, from setup to teardown.
type session struct {
	*driver
	*oracle
}

func (d *driver) open(o *oracle) session {
	result := d.do(protocol.Open).Results[0]
	if result.Failed {
		d.broke(result.Error, "the candidate failed in setup")
	}
	d.setupUses = result.Reached
	return session{d, o}
}

func (s session) close() {
	if result := s.do(protocol.Close).Results[0]; result.Failed {
		s.broke(result.Error, "the candidate failed in teardown")
	}
}

func (s session) state() []byte { return s.read(false).Output }

func (s session) read(stub bool) protocol.Result {
	result := s.send(protocol.Request{Op: protocol.State, Stub: stub}).Results[0]
	if result.Failed {
		s.broke(result.Error, "the candidate's state could not be read")
	}
	return result
}

// put makes the calls. Their results are judged in every check, or a candidate that noticed it
// was being measured could skip the work.
func (s session) put(request protocol.Request, cases []testCase) protocol.Reply {
	for _, q := range cases {
		request.Calls = append(request.Calls, q.Call)
	}
	reply := s.send(request)
	for i, q := range cases {
		if q.Stub || q.Fail != "" {
			s.exact = false
			s.note(q, reply.Results[i])
		} else if summary, detail := s.fault(q, reply.Results[i]); summary != "" {
			s.wrong(summary, detail)
		}
	}
	return reply
}

func (s session) run(cases []testCase) []protocol.Result {
	if len(cases) == 0 {
		return nil
	}
	return s.put(protocol.Request{Op: protocol.Run}, cases).Results
}

func (s session) judgeState() {
	if s.HasState {
		if summary, detail := s.stateFault(s.state()); summary != "" {
			s.wrong(summary, detail)
		}
	}
}

func (s session) wrong(summary, detail string) {
	if s.check.name == "contention" && !faulted["payloads"] {
		s.check.stop(detail, "under concurrent calls, %s", summary)
	}
	failCheck("payloads", detail, "%s", summary)
	s.exact = !plan.Stateful // the two have parted ways
}

func checkPayloads(c *check) {
	d, random := c.start(plain), c.random()
	for _, count := range []int{1, plan.Calls / 10, plan.Calls} {
		s := d.open(newOracle(random))
		for _, entry := range plan.Entries {
			s.run(s.generate(1, entry.Name))
		}
		s.run(s.generate(count, ""))
		s.judgeState()
		s.close()
		c.figures["calls"] += int64(count + len(plan.Entries))
	}
	c.pass("%d calls with fresh inputs gave the right results", c.figures["calls"])
}
