package main

import (
	"bytes"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"testing"

	"onlookercheck/protocol"
)

// measure gives each call an input of its own, so that remembering a result saves nothing.
func measure(request protocol.Request) protocol.Reply {
	calls, results := prepare(request.Calls), make([]protocol.Result, len(request.Calls))
	var before, after runtime.MemStats
	var allocations float64
	counted := len(calls) - request.WarmUp
	stuck := runWatched(1, request.Patience, func(_ int, progress func()) {
		// A collection would empty every sync.Pool, at a moment that differs from run to run.
		runtime.GC()
		defer debug.SetGCPercent(debug.SetGCPercent(1000))
		next := 0
		call := func() {
			results[next].Panic = try(calls[next].Run)
			next++
			progress()
		}
		allocations = testing.AllocsPerRun(counted, func() {
			if next == 0 { // which AllocsPerRun does not count. It has just cut the pools to one P.
				for next < request.WarmUp {
					call()
				}
				runtime.ReadMemStats(&before)
			} else if call(); next == len(calls) {
				runtime.ReadMemStats(&after)
			}
		})
	})
	reply := collect(stuck, calls, results)
	if stuck == "" {
		reply.Allocations, reply.Objects = int64(allocations), int64(after.Mallocs-before.Mallocs)
		reply.Bytes = int64(after.TotalAlloc-before.TotalAlloc) / int64(counted)
	}
	return reply
}

func snapshot(profile string) (reply protocol.Reply) {
	// Pools last for two collections, and the profile lags by one.
	for i := 0; i < 3; i++ {
		runtime.GC()
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	reply.Bytes = int64(stats.HeapAlloc)
	if runtime.MemProfileRate == 1 { // or the profile would fill with its own making
		runtime.MemProfileRate = 0
		defer func() { runtime.MemProfileRate = 1 }()
	}
	var records []runtime.MemProfileRecord
	count, ok := runtime.MemProfile(nil, true)
	for !ok {
		records = make([]runtime.MemProfileRecord, count+64)
		count, ok = runtime.MemProfile(records, true)
	}
	for _, record := range records[:count] {
		site := protocol.Site{Live: record.InUseBytes(), Allocations: record.AllocObjects}
		site.Stack = spelled(record.Stack())
		reply.Sites = append(reply.Sites, site)
	}
	if profile != "" {
		var written bytes.Buffer
		must(pprof.Lookup(profile).WriteTo(&written, 0))
		reply.Pprof = written.Bytes()
	}
	return reply
}

func spelled(stack []uintptr) string {
	var text strings.Builder
	for frames, more := runtime.CallersFrames(stack), len(stack) > 0; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		fmt.Fprintf(&text, "%s\t%s:%d\n", frame.Function, frame.File, frame.Line)
	}
	return text.String()
}
