package main

import (
	"runtime"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Patience is counted in looks and not by the clock, so a starved process is not found wanting.
const look = 20 * time.Millisecond

var baseline map[string]string

func looks(patience float64) int { return int(patience/look.Seconds()) + 1 }

// goroutines gives the stacks of all but the caller, by id.
func goroutines() map[string]string {
	buffer := make([]byte, 1<<16)
	size := runtime.Stack(buffer, true)
	for ; size == len(buffer) && size < 1<<26; size = runtime.Stack(buffer, true) {
		buffer = make([]byte, 4*size)
	}
	found := map[string]string{}
	for _, stack := range strings.Split(strings.TrimSpace(string(buffer[:size])), "\n\n")[1:] {
		words := strings.SplitN(stack, " ", 3)
		if len(words) == 3 && !strings.Contains(stack, "\nos/signal.loop(") {
			found[words[1]] = stack
		}
	}
	return found
}

// newGoroutines goes by id, so that ending an old goroutine does not make up for leaking a new one.
func newGoroutines() (stacks []string) {
	for id, stack := range goroutines() {
		if _, known := baseline[id]; !known {
			stacks = append(stacks, stack)
		}
	}
	sort.Strings(stacks)
	return stacks
}

func settle(patience float64) []string {
	for i := 0; i < 8 && len(newGoroutines()) > 0; i++ {
		time.Sleep(50 * time.Microsecond << uint(i))
	}
	for left, pause := looks(patience), 1; left > 0; left, pause = left-pause, pause+1 {
		if len(newGoroutines()) == 0 {
			return nil
		}
		for i := 0; i < pause; i++ {
			time.Sleep(look)
		}
	}
	return newGoroutines()
}

// runWatched runs the work in so many goroutines. If they stop making progress and no goroutine could
// run, it gives the stacks.
func runWatched(workers int, patience float64, work func(worker int, progress func())) string {
	steps := make([]uint32, workers) // one each: a shared counter would order the workers
	start, done := make(chan struct{}), make(chan struct{})
	var group sync.WaitGroup
	group.Add(workers)
	for i := range steps {
		go func(worker int) {
			defer group.Done()
			<-start
			work(worker, func() { atomic.AddUint32(&steps[worker], 1) })
		}(i)
	}
	go func() {
		group.Wait()
		close(done)
	}()
	ticker := time.NewTicker(look)
	defer ticker.Stop()
	close(start)
	for last, quiet := uint32(0), 0; ; {
		select {
		case <-done:
			return ""
		case <-ticker.C:
		}
		sum := uint32(0)
		for i := range steps {
			sum += atomic.LoadUint32(&steps[i])
		}
		if quiet++; sum != last {
			last, quiet = sum, 0
		}
		// It looks a few times, the last of them once its patience is spent.
		if left := looks(patience) - quiet; left <= 2 {
			if anyBusy() {
				quiet /= 2
			} else if left <= 0 {
				return strings.Join(newGoroutines(), "\n\n")
			}
		}
	}
}

var busy = []string{"[runn", "[syscall", "[preempted", "[copystack", "GC", "garbage", "the world"}

func anyBusy() bool {
	for _, stack := range goroutines() {
		head := strings.SplitN(stack, "\n", 2)[0]
		for _, state := range busy {
			if strings.Contains(head, state) {
				return true
			}
		}
	}
	return false
}
