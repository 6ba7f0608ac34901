package main

import (
	"fmt"
	"os"
	"path/filepath"
	"sort"
	"strings"

	"onlookercheck/protocol"
)

const (
	rounds = 3
	// Allocations in a round that may be the runtime's, or those of a pool's first use.
	objectNoise = 10
	// The runtime's and the driver's own share: of the profile's growth, and of the whole heap's.
	profileNoise = 8 << 10
	heapNoise    = 256 << 10
)

func checkAllocations(c *check) {
	d, random := c.start(plain, protocol.Profile), c.random()
	warmUp, count := plan.Calls/10, plan.Calls/2
	var told []string
	for _, entry := range plan.Entries {
		if entry.Allocations == nil && entry.Bytes == nil {
			continue
		}
		s := d.open(newOracle(random))
		var before protocol.Reply
		// The least of a few rounds leaves out what the runtime allocates now and then.
		allocations, bytes, objects := int64(1<<62), int64(1<<62), int64(1<<62)
		for round := 1; round <= rounds; round++ {
			s.run(s.generate(warmUp, "")) // or a reader would have nothing to find
			if round == rounds {
				before = d.snapshot("", "")
			}
			reply := s.put(protocol.Request{Op: protocol.Measure, WarmUp: warmUp}, s.generate(warmUp+count, entry.Name))
			allocations, bytes = least(allocations, reply.Allocations), least(bytes, reply.Bytes)
			objects = least(objects, reply.Objects)
		}
		after := d.snapshot("allocs", "allocs-"+entry.Name)
		s.close()
		c.figures[entry.Name+".allocations"], c.figures[entry.Name+".bytes"] = allocations, bytes
		lines := ranked(before, after, func(site protocol.Site) int64 { return site.Allocations }, false)
		detail := listed(lines, func(total int64) string {
			return fmt.Sprintf("%.2f a call", float64(total)/float64(warmUp+count))
		})
		if entry.Allocations != nil && allocations > *entry.Allocations {
			c.fail(detail, "%s makes %s a call, and the budget is %d", entry.Name, counted(allocations, "allocation"), *entry.Allocations)
		} else if entry.Bytes != nil && bytes > *entry.Bytes {
			c.fail(detail, "%s allocates %s a call, and the budget is %d", entry.Name, counted(bytes, "byte"), *entry.Bytes)
		} else if entry.Bytes != nil && *entry.Bytes == 0 && objects > objectNoise {
			c.fail(detail, "%s makes %d allocations in %d calls, and the budget is 0", entry.Name, objects, count)
		}
		told = append(told, fmt.Sprintf("%s makes %s (%d B) a call", entry.Name, counted(allocations, "allocation"), bytes))
	}
	c.pass("%s", strings.Join(told, "; "))
}

func checkHeap(c *check) {
	d := c.start(plain, protocol.Profile)
	start := d.snapshot("heap", "heap-start")
	s := d.open(newOracle(c.random()))
	// The count doubles each time, so a slice that grows by doubling does so in each stretch.
	var seen []protocol.Reply
	for i, count := range []int{plan.Calls, plan.Calls, 2 * plan.Calls} {
		s.run(s.generate(count, ""))
		seen = append(seen, d.snapshot("heap", []string{"heap-warm", "", "heap-loaded"}[i]))
	}
	s.close()
	end := d.snapshot("heap", "heap-end")

	calls := int64(plan.Calls)
	first, second := grown(seen[0], seen[1]), grown(seen[1], seen[2])
	c.figures["growth"] = least((first-profileNoise)/calls, (second-profileNoise)/(2*calls))
	if c.figures["growth"] < 0 {
		c.figures["growth"] = 0
	}
	fullest, when := seen[2], fmt.Sprintf("after %d calls", 4*calls)
	if grown(start, end) > grown(start, fullest)+profileNoise {
		fullest, when = end, "after teardown"
	}
	c.figures["retained"] = grown(start, fullest)
	if c.figures["growth"] > plan.Growth {
		c.stop(holders(seen[0], seen[2]), "the heap grows by %s a call, and the budget is %d",
			counted((first+second)/(3*calls), "byte"), plan.Growth)
	}
	if c.figures["retained"] > plan.Retained+profileNoise {
		c.stop(holders(start, fullest), "%d bytes are retained %s, and the budget is %d", c.figures["retained"], when, plan.Retained)
	}
	c.pass("%d KiB live %s, and growth within its budget", c.figures["retained"]>>10, when)
}

func (d *driver) snapshot(profile, keepAs string) protocol.Reply {
	if keepAs == "" {
		profile = ""
	}
	reply := d.send(protocol.Request{Op: protocol.Heap, Pprof: profile})
	if keepAs != "" {
		must(os.WriteFile(filepath.Join(plan.Profiles, keepAs+".pb.gz"), reply.Pprof, 0o600))
	}
	return reply
}

func live(site protocol.Site) int64 { return site.Live }

// grown goes by the profile, which began after the candidate's init, so freeing ballast hides
// nothing. The heap's own size counts too, since it cannot be switched off.
func grown(before, after protocol.Reply) int64 {
	total := int64(0)
	for _, line := range ranked(before, after, live, true) {
		total += line.amount
	}
	if whole := after.Bytes - before.Bytes - heapNoise; whole > total {
		return whole
	}
	return total
}

func holders(before, after protocol.Reply) string {
	return listed(ranked(before, after, live, true), func(total int64) string { return fmt.Sprint(total, " B") })
}

type line struct {
	place  string
	amount int64
}

// ranked gives each line's share of a difference. With `all`, that includes what others allocated.
func ranked(before, after protocol.Reply, amount func(protocol.Site) int64, all bool) (lines []line) {
	totals := map[string]int64{}
	for sign, sites := range map[int64][]protocol.Site{-1: before.Sites, 1: after.Sites} {
		for _, site := range sites {
			if place := placeOf(site.Stack, all); place != "" {
				totals[place] += sign * amount(site)
			}
		}
	}
	for place, total := range totals {
		lines = append(lines, line{place, total})
	}
	sort.Slice(lines, func(a, b int) bool {
		return lines[a].amount > lines[b].amount || lines[a].amount == lines[b].amount && lines[a].place < lines[b].place
	})
	return lines
}

func placeOf(stack string, all bool) string {
	// The runtime never frees what it keeps for a goroutine or a thread.
	if strings.Contains(stack, "runtime.newproc1\t") || strings.Contains(stack, "runtime.allocm\t") {
		return ""
	}
	if line := candidatesLine(stack); line != "" {
		function, place, _ := strings.Cut(line, "\t")
		place += " in " + function[strings.LastIndex(function, "/")+1:]
		if fake := specsLine(stack[:strings.Index(stack, line)]); fake != "" {
			return fake + ", called from " + place
		}
		return place
	}
	if line := specsLine(stack); line != "" {
		return line
	}
	switch {
	case !all:
		return ""
	case strings.Contains(stack, "main.prepare"):
		return "the inputs of past calls"
	}
	return "elsewhere"
}

func candidatesLine(stack string) string {
	for _, line := range strings.Split(stack, "\n") {
		if strings.Contains(line, "\t"+plan.Code+"/") && !strings.Contains(line, "/"+harnessFolder+"/") {
			return line
		}
	}
	return ""
}

func listed(lines []line, spell func(int64) string) string {
	var text strings.Builder
	for i := 0; i < len(lines) && i < 8 && lines[i].amount > lines[0].amount/100; i++ {
		fmt.Fprintf(&text, "%s: %s\n", lines[i].place, spell(lines[i].amount))
	}
	return text.String()
}

func least(a, b int64) int64 {
	if b < a {
		return b
	}
	return a
}
