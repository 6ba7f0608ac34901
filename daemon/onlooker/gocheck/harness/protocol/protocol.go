// Package protocol is what the checker and the driver say to each other, a line of JSON each way.
package protocol

import "encoding/json"

// Blank is where the checker writes a fresh token into the linked driver.
const Blank = "onlooker:no-token-was-put-here-yet"

type Op string

const (
	Watch      Op = "watch"    // note gates and dependencies from now on
	Profile    Op = "profile"  // record every allocation from now on
	Baseline   Op = "baseline" // remember which goroutines there are
	Settle     Op = "settle"   // wait for all others to end
	Open       Op = "open"
	Close      Op = "close"
	Run        Op = "run"        // the calls, one after another
	Measure    Op = "measure"    // the same, counting allocations
	Concurrent Op = "concurrent" // the calls, from many goroutines
	State      Op = "state"
	Heap       Op = "heap"
)

type Request struct {
	Op       Op
	Patience float64 // seconds
	Calls    []Call  `json:",omitempty"`
	Workers  int     `json:",omitempty"`
	Procs    int     `json:",omitempty"`
	Pprof    string  `json:",omitempty"` // the profile to send along
	WarmUp   int     `json:",omitempty"` // so many of the calls are not measured
	Fail     string  `json:",omitempty"` // as in a Call, for Open
	After    int     `json:",omitempty"`
	Stub     bool    `json:",omitempty"` // as in a Call, for State
}

type Call struct {
	Entry string
	Input json.RawMessage
	Stub  bool   `json:",omitempty"` // the functions named by `inside` do nothing
	Fail  string `json:",omitempty"` // this dependency fails, until the next call
	After int    `json:",omitempty"` // once it has worked so many times
}

type Result struct {
	Output  json.RawMessage `json:",omitempty"`
	Failed  bool            `json:",omitempty"`
	Error   string          `json:",omitempty"`
	Panic   string          `json:",omitempty"`
	Reached map[string]int  `json:",omitempty"` // gates and dependencies
	Fired   bool            `json:",omitempty"` // a failure was injected
}

type Reply struct {
	Token       string
	Tampered    string   `json:",omitempty"`
	Stuck       string   `json:",omitempty"` // the stacks, if nothing could go on
	Unfinished  bool     `json:",omitempty"` // setup returned early, with no error
	Leaked      []string `json:",omitempty"`
	Results     []Result `json:",omitempty"`
	Allocations int64    `json:",omitempty"` // for each call
	Objects     int64    `json:",omitempty"` // allocated by all the calls together
	Bytes       int64    `json:",omitempty"` // for each call, or live on the heap
	Sites       []Site   `json:",omitempty"`
	Pprof       []byte   `json:",omitempty"`
}

// A Site is one stack of the memory profile, innermost frame first.
type Site struct {
	Stack       string
	Live        int64
	Allocations int64
}
