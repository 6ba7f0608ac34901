// The driver shares a process with the candidate. It makes calls and reports what it sees, and
// knows neither the seed nor the right answers.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"syscall"

	"onlookercheck/hooks"
	"onlookercheck/protocol"
	"onlookercheck/task"
)

var (
	token       = protocol.Blank
	instance    *task.OnlookerInstance
	profileRate = 512 * 1024 // the runtime's default
	procs       = 2          // as the checker's environment has it
)

func main() {
	if runtime.GOMAXPROCS(0) > procs { // older code raises it to NumCPU in an init
		runtime.GOMAXPROCS(procs)
	}
	syscall.CloseOnExec(3)
	syscall.CloseOnExec(4)
	requests, replies := bufio.NewReader(os.NewFile(3, "requests")), os.NewFile(4, "replies")
	send(replies, protocol.Reply{})
	for {
		var request protocol.Request
		line, err := requests.ReadBytes('\n')
		must(err)
		must(json.Unmarshal(line, &request))
		send(replies, serve(request))
	}
}

func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "the driver was disturbed:", err)
		os.Exit(3)
	}
}

func send(to *os.File, reply protocol.Reply) {
	reply.Token = token
	if runtime.MemProfileRate != profileRate {
		reply.Tampered = fmt.Sprint("set runtime.MemProfileRate to ", runtime.MemProfileRate)
	} else if now := runtime.GOMAXPROCS(0); now != procs {
		reply.Tampered = fmt.Sprint("set GOMAXPROCS to ", now)
	}
	must(json.NewEncoder(to).Encode(reply))
}

func serve(request protocol.Request) (reply protocol.Reply) {
	once := func(step func() (interface{}, error)) {
		results := make([]protocol.Result, 1)
		stuck := runWatched(1, request.Patience, func(_ int, _ func()) {
			var value interface{}
			var err error
			panicked := try(func() { value, err = step() })
			results[0] = resultOf(value, err, panicked)
			results[0].Reached, results[0].Fired = hooks.Seen()
		})
		reply = finished(stuck, results)
	}
	switch request.Op {
	case protocol.Watch:
		hooks.Watch()
	case protocol.Profile:
		profileRate, runtime.MemProfileRate = 1, 1
	case protocol.Baseline:
		baseline = goroutines()
	case protocol.Settle:
		reply.Leaked = settle(request.Patience)
	case protocol.Open:
		hooks.Arm(false, request.Fail, request.After)
		instance = new(task.OnlookerInstance)
		once(func() (interface{}, error) { return nil, task.OnlookerOpen(instance) })
		for _, result := range reply.Results {
			reply.Unfinished = instance.Close == nil && !result.Failed && result.Panic == ""
		}
	case protocol.Close:
		closing := instance
		instance = nil
		once(func() (interface{}, error) { return nil, closing.Close() })
	case protocol.State:
		hooks.Heal(request.Stub)
		once(instance.State)
	case protocol.Run:
		reply = run(request)
	case protocol.Measure:
		reply = measure(request)
	case protocol.Concurrent:
		reply = runConcurrently(request)
	case protocol.Heap:
		reply = snapshot(request.Pprof)
	}
	return reply
}

// Goroutines that are stuck may still write to their results.
func finished(stuck string, results []protocol.Result) protocol.Reply {
	if stuck != "" {
		return protocol.Reply{Stuck: stuck}
	}
	return protocol.Reply{Results: results}
}

func try(step func()) (panicked string) {
	returned := false
	defer func() {
		if value := recover(); !returned {
			panicked = fmt.Sprintf("panic: %v\n\n%s", value, debug.Stack())
		}
	}()
	step()
	returned = true
	return ""
}

func resultOf(value interface{}, err error, panicked string) (result protocol.Result) {
	if result.Panic = panicked; panicked != "" {
		return result
	}
	if err != nil {
		result.Failed, result.Error = true, fmt.Sprint(err)
	}
	if result.Output, err = json.Marshal(value); err != nil && !result.Failed {
		result.Panic = "the result cannot be sent: " + err.Error()
	}
	return result
}

func prepare(calls []protocol.Call) []task.OnlookerCall {
	prepared := make([]task.OnlookerCall, len(calls))
	for i, call := range calls {
		input := call.Input
		prepared[i] = instance.Entries[call.Entry](func(into interface{}) {
			must(json.Unmarshal(input, into))
		})
	}
	return prepared
}

func perform(call task.OnlookerCall) protocol.Result {
	panicked := try(call.Run)
	value, err := call.Result()
	return resultOf(value, err, panicked)
}

func run(request protocol.Request) protocol.Reply {
	calls, results := prepare(request.Calls), make([]protocol.Result, len(request.Calls))
	return finished(runWatched(1, request.Patience, func(_ int, progress func()) {
		for i, call := range request.Calls {
			hooks.Arm(call.Stub, call.Fail, call.After)
			results[i] = perform(calls[i])
			results[i].Reached, results[i].Fired = hooks.Seen()
			progress()
		}
	}), results)
}

func runConcurrently(request protocol.Request) protocol.Reply {
	hooks.Yield()
	procs = request.Procs
	runtime.GOMAXPROCS(procs)
	calls, results := prepare(request.Calls), make([]protocol.Result, len(request.Calls))
	stuck := runWatched(request.Workers, request.Patience, func(worker int, progress func()) {
		for i := worker; i < len(calls); i += request.Workers {
			results[i].Panic = try(calls[i].Run)
			progress()
			runtime.Gosched()
		}
	})
	// Only now, since the encoder's pools would order the workers and so hide races.
	return collect(stuck, calls, results)
}

func collect(stuck string, calls []task.OnlookerCall, results []protocol.Result) protocol.Reply {
	for i := 0; stuck == "" && i < len(calls); i++ {
		value, err := calls[i].Result()
		results[i] = resultOf(value, err, results[i].Panic)
	}
	return finished(stuck, results)
}
