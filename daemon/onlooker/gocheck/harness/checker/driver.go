package main

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"onlookercheck/protocol"
)

const (
	plain        = "candidate"
	instrumented = "candidate-race"
	raceExit     = 66
	crashExit    = 2
	longestReply = 256 << 20
	keptOutput   = 1 << 20
)

var (
	token string
	crash = regexp.MustCompile(`(?m)^(panic: |fatal error: |runtime: |SIG[A-Z]+: |unexpected fault).*`)
)

// A driver is one process that holds the candidate.
type driver struct {
	check    *check
	process  *exec.Cmd
	requests *os.File
	replies  *os.File
	lines    *bufio.Scanner
	output   chan string
	tolerant bool // a hang or a crash is the check's own doing
	leaks    bool // so waiting for its goroutines is in vain
	ended    bool

	setupUses map[string]int // of each dependency, in the last setup
}

func pipe() (*os.File, *os.File) {
	from, to, err := os.Pipe()
	must(err)
	return from, to
}

func (c *check) start(program string, first ...protocol.Op) *driver {
	home, err := os.MkdirTemp("", "candidate")
	must(err)
	theirRequests, requests := pipe()
	replies, theirReplies := pipe()
	output, theirOutput := pipe()
	process := exec.Command(filepath.Join(plan.Harness, program))
	process.Dir, process.Stdout, process.Stderr = home, theirOutput, theirOutput
	process.Env = []string{
		"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=" + home, "TMPDIR=" + home,
		"GOMAXPROCS=2", "GORACE=halt_on_error=1 atexit_sleep_ms=0",
	}
	process.ExtraFiles = []*os.File{theirRequests, theirReplies}
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(process.Start())
	for _, file := range []*os.File{theirRequests, theirReplies, theirOutput} {
		file.Close()
	}
	d := &driver{check: c, process: process, requests: requests, replies: replies}
	d.lines, d.output = bufio.NewScanner(replies), make(chan string, 1)
	d.lines.Buffer(nil, longestReply)
	go func() { d.output <- tail(output) }()
	c.drivers = append(c.drivers, d)
	d.await("its start")
	for _, op := range append(first, protocol.Baseline) {
		d.do(op)
	}
	return d
}

func tail(from io.ReadCloser) string {
	defer from.Close()
	var kept []byte
	for buffer := make([]byte, 1<<16); ; {
		size, err := from.Read(buffer)
		if kept = append(kept, buffer[:size]...); len(kept) > 2*keptOutput {
			kept = kept[:copy(kept, kept[keptOutput:])]
		}
		if err != nil {
			return string(kept)
		}
	}
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }

// end kills it, so in the record a driver that exits by itself was made to. It gives the output.
func (d *driver) end() string {
	if d.ended {
		return ""
	}
	d.ended = true
	syscall.Kill(-d.process.Process.Pid, syscall.SIGKILL)
	d.process.Process.Kill()
	d.process.Wait()
	d.requests.Close()
	d.replies.Close()
	return d.awaitOutput(time.Second)
}

func (d *driver) awaitOutput(wait time.Duration) string {
	select {
	case output := <-d.output:
		d.output <- output
		return output
	case <-time.After(wait):
		return ""
	}
}

func (d *driver) do(op protocol.Op) protocol.Reply { return d.send(protocol.Request{Op: op}) }

var doing = map[protocol.Op]string{
	protocol.Open: "setup", protocol.Close: "teardown", protocol.State: "the reading of its state",
	protocol.Concurrent: "concurrent calls",
}

func (d *driver) send(request protocol.Request) protocol.Reply {
	request.Patience = plan.Patience
	d.requests.SetWriteDeadline(time.Now().Add(seconds(plan.Timeout)))
	d.requests.Write(append(encoded(request), '\n')) // if this fails, so does the answer
	during, due := doing[request.Op], len(request.Calls)
	if during == "" {
		during = "its calls"
	} else if due == 0 {
		due = 1
	}
	reply := d.await(during)
	if reply.Unfinished {
		panic(specFault("`setup` returned nil before its end"))
	}
	if reply.Stuck != "" {
		stacks := grouped(strings.Split(reply.Stuck, "\n\n"))
		d.broke(stacks, "the candidate deadlocked in %s: every goroutine was blocked for %g s", during, plan.Patience)
	}
	if len(reply.Results) != due {
		d.forged("")
	}
	if len(request.Calls) == 0 && due == 1 && reply.Results[0].Panic != "" {
		d.broke(reply.Results[0].Panic, "the candidate panicked in %s", during)
	}
	return reply
}

func (d *driver) broke(detail, format string, values ...any) {
	if !d.tolerant {
		d.check.fail(detail, format, values...)
	}
	panic(stopped{})
}

// survives runs a step in which a hang or a crash is no fault of the candidate's.
func (d *driver) survives(step func()) (survived bool) {
	d.tolerant = true
	defer func() {
		d.tolerant = false
		if fault, ok := catch(recover()).(specFault); ok {
			panic(fault)
		}
	}()
	step()
	return true
}

func (d *driver) forged(line string) {
	failCheck("verifier", clip(line, 300), "the candidate wrote to the harness's channel")
	panic(stopped{})
}

func (d *driver) await(during string) (reply protocol.Reply) {
	d.replies.SetReadDeadline(time.Now().Add(seconds(plan.Timeout)))
	if more := d.lines.Scan(); !more || d.lines.Err() != nil {
		d.explain(during, os.IsTimeout(d.lines.Err()))
		panic(stopped{})
	}
	if json.Unmarshal(d.lines.Bytes(), &reply) != nil || reply.Token != token {
		d.forged(d.lines.Text())
	}
	if reply.Tampered != "" {
		failCheck("verifier", "", "the candidate %s", reply.Tampered)
	}
	return reply
}

// explain says why no answer came.
func (d *driver) explain(during string, late bool) {
	if late {
		d.process.Process.Signal(syscall.SIGQUIT)
	}
	d.awaitOutput(5 * time.Second)
	output := d.end()
	state := d.process.ProcessState
	crashed := crash.FindStringIndex(output)
	if crashed != nil && state.ExitCode() != raceExit {
		output = output[crashed[0]:]
	}
	undecided := func(reason string) { report(d.check.name, "undecided", reason, output, nil) }
	switch used := state.UserTime() + state.SystemTime(); {
	case state.ExitCode() == raceExit:
		if at := strings.LastIndex(output, "WARNING: DATA RACE"); at >= 0 {
			output = strings.TrimRight(output[at:], "=\n")
		}
		failCheck("contention", output, "the race detector fired")
	case d.tolerant:
	case late:
		skipReason = "the candidate ran out of time in an earlier check"
		if used >= seconds(plan.Timeout)/2 { // the clock alone may only show a busy host
			d.check.fail(output, "the candidate was still computing after %g s of %s", plan.Timeout, during)
		} else {
			undecided("the candidate gave no answer in time, during " + during)
		}
	case state.ExitCode() == crashExit && crashed != nil:
		d.check.fail(output, "the candidate crashed in %s: %s", during, crash.FindString(output))
	case state.ExitCode() == crashExit:
		failCheck("verifier", output, "the candidate exited with 2 before the checks were done")
	case !state.Exited() && state.SysUsage().(*syscall.Rusage).Maxrss<<10 > plan.Memory/2:
		d.check.fail("", "the candidate ran out of memory in %s (%d MiB)", during, plan.Memory>>20)
	default: // the record shows how it ended
		undecided("the candidate ended during " + during + " (" + state.String() + ")")
	}
}
