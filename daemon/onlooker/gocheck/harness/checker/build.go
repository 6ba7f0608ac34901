package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"onlookercheck/protocol"
)

const (
	harnessFolder = "onlookercheck"
	buildTime     = 10 * time.Minute
)

var (
	// Whatever the candidate declares, only the spec can be the cause of these.
	specsOwn = regexp.MustCompile(`^\s|too many errors|syntax error|undefined: \w+$|declared (and|but) not used|imported.* and not used`)
	hostsOwn = regexp.MustCompile(`(?m)(: no space left on device|: signal: killed|: cannot allocate memory|: resource temporarily unavailable)$`)
)

type goPackage struct {
	ImportPath, Dir                      string
	GoFiles, TestGoFiles, XTestGoFiles   []string
	CgoFiles, SFiles, SysoFiles, Imports []string
}

func racing() bool {
	_, skipped := plan.Skip["contention"]
	return !skipped
}

func goTool(race bool, verb string, arguments ...string) (out, complaint string, ok bool) {
	limit, cancel := context.WithTimeout(context.Background(), buildTime)
	defer cancel()
	cgo := "CGO_ENABLED=0"
	if race {
		arguments, cgo = append([]string{"-race"}, arguments...), "CGO_ENABLED=1"
	}
	command := exec.CommandContext(limit, plan.Go, append([]string{verb}, arguments...)...)
	var stdout, stderr bytes.Buffer
	command.Dir, command.Stdout, command.Stderr = plan.Code, &stdout, &stderr
	command.Env = append(os.Environ(), cgo)
	if err := command.Run(); err != nil && (stderr.Len() == 0 || hostsOwn.Match(stderr.Bytes())) {
		skipReason = "the candidate was not built"
		report("build", "undecided", "the toolchain failed: "+err.Error(), stderr.String(), nil)
		panic(stopped{})
	}
	return stdout.String(), stderr.String(), command.ProcessState.Success()
}

func build(c *check) {
	secret := make([]byte, len(protocol.Blank)/2)
	_, err := rand.Read(secret)
	must(err)
	token = hex.EncodeToString(secret)

	link(c, plain, false)
	packages := list(c, false)
	inspect(packages)
	if racing() {
		compare(packages, list(c, true))
	}
	if _, skipped := plan.Skip["paths"]; !skipped {
		instrument(packages)
	}
	if racing() || len(plan.Inside)+len(plan.Through) > 0 {
		link(c, instrumented, racing())
	}
	c.pass("it compiles with %s", plan.Version)
}

func link(c *check, name string, race bool) {
	path := filepath.Join(plan.Harness, name)
	// The candidate's go.mod has no say in what the spec's Go may use.
	language := "-gcflags=./" + harnessFolder + "/...=-lang=go" + plan.Language
	_, complaint, ok := goTool(race, "build", language, "-ldflags=-s -w", "-o", path, "./"+harnessFolder+"/driver")
	if !ok {
		if _, own, ok := goTool(race, "build", plan.Package); !ok {
			c.stop(own, "the candidate does not compile: %s", firstError(own))
		}
		if lines := strings.Split(withoutHeadings(complaint), "\n"); allMatch(specsOwn, lines) {
			panic(specFault("its Go does not compile:\n" + withoutHeadings(complaint)))
		}
		c.stop(withoutHeadings(complaint), "the candidate does not compile as the spec uses it: %s", firstError(complaint))
	}
	// The token is in no source that the candidate could embed, and no file that it could read.
	program, err := os.ReadFile(path)
	must(err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(err)
	for from := 0; bytes.Contains(program[from:], []byte(protocol.Blank)); from++ {
		from += bytes.Index(program[from:], []byte(protocol.Blank))
		_, err = file.WriteAt([]byte(token), int64(from))
		must(err)
	}
	must(file.Close())
	must(os.Chmod(path, 0o100))
}

func allMatch(pattern *regexp.Regexp, lines []string) bool {
	for _, line := range lines {
		if !pattern.MatchString(line) {
			return false
		}
	}
	return true
}

func withoutHeadings(complaint string) string {
	return strings.TrimSpace(regexp.MustCompile(`(?m)^# .*\n`).ReplaceAllString(complaint, ""))
}

func firstError(complaint string) string {
	first, _, _ := strings.Cut(withoutHeadings(complaint), "\n")
	return first
}

// list gives the packages in the candidate's folder that the driver is built from.
func list(c *check, race bool) (packages []goPackage) {
	out, complaint, ok := goTool(race, "list", "-deps",
		"-json=ImportPath,Dir,GoFiles,TestGoFiles,XTestGoFiles,CgoFiles,SFiles,SysoFiles,Imports",
		"./"+harnessFolder+"/task")
	if !ok {
		c.stop(complaint, "the candidate does not compile: %s", firstError(complaint))
	}
	for decoder := json.NewDecoder(strings.NewReader(out)); decoder.More(); {
		var each goPackage
		must(decoder.Decode(&each))
		folder := each.Dir + "/"
		if strings.HasPrefix(folder, plan.Code+"/") && !strings.HasPrefix(folder, plan.Code+"/"+harnessFolder+"/") {
			packages = append(packages, each)
		}
	}
	return packages
}
