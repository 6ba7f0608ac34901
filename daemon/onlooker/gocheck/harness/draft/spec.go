package main

import (
	"fmt"
	"go/ast"
	"go/types"
	"regexp"
	"sort"
	"strings"
)

const ending = `
# For code with state, add a model for the references to keep, and say how to read it:
# model: total := 0
# state: {type: int, read: state = subject.Total(), reference: return total}
# paths: {inside: [Type.Method]}

heap: {retained: 262144, growth: 0}
contention: {goroutines: 32, procs: [1, 2, 4, 8]}
`

// For a package none of whose functions can be drafted.
const blank = `  Name:
    input: int
    generate: |
      panic("TODO: set in, with r")
    output: int
    call: |
      // TODO: call the package with in, and set out or err
    reference: |
      panic("TODO: set out or err, or give an invariant instead")
`

type specDraft struct {
	driver, failures []string
	setup, teardown  string
	subject          string // the type that setup makes
}

func draft(path string) string {
	var s specDraft
	var entries, text strings.Builder
	constructor, taken := s.construct(), map[string]bool{}
	for _, function := range functions {
		callee := name + "." + function.Name.Name
		if function.Recv != nil {
			if baseName(function.Recv.List[0].Type) != s.subject {
				continue
			}
			callee = "subject." + function.Name.Name
			if s.closes(function) {
				continue
			}
		}
		if function != constructor {
			label := regexp.MustCompile(`\W`).ReplaceAllString(function.Name.Name, "_")
			for taken[label] {
				label += "_"
			}
			taken[label] = true
			entries.WriteString(entry(function, label, callee))
		}
	}
	if !strings.Contains(entries.String(), "call:") {
		entries.WriteString(blank)
	}
	if s.setup != "" && !strings.Contains(entries.String()+s.teardown, "subject.") {
		s.setup += "\n_ = subject"
	}
	fmt.Fprintf(&text, "package: %s\n", path)
	code := strings.Join(s.driver, "\n") + s.setup
	var needed []string
	if path[strings.LastIndex(path, "/")+1:] != name {
		needed = append(needed, fmt.Sprintf("%q", name+" "+path))
	}
	for called, each := range imports {
		if regexp.MustCompile(`\b` + regexp.QuoteMeta(called) + `\.`).MatchString(code) {
			needed = append(needed, fmt.Sprintf("%q", each))
		}
	}
	if sort.Strings(needed); len(needed) > 0 {
		fmt.Fprintf(&text, "imports: [%s]\n", strings.Join(needed, ", "))
	}
	text.WriteString(block("", "driver", s.driver...) + block("", "setup", s.setup) + block("", "teardown", s.teardown))
	text.WriteString("\nentries:\n" + entries.String())
	if len(s.failures) > 0 {
		fmt.Fprintf(&text, "\nfailures: [%s]\n", strings.Join(s.failures, ", "))
	}
	return text.String() + ending
}

func block(indent, key string, lines ...string) string {
	if text := strings.Join(lines, "\n"); text != "" {
		return indent + key + ": |\n  " + indent + strings.ReplaceAll(text, "\n", "\n  "+indent) + "\n"
	}
	return ""
}

// construct takes the first New or Open that returns a type of the package's.
func (s *specDraft) construct() *ast.FuncDecl {
	for _, function := range functions {
		made, fails := results(function.Type)
		called := function.Name.Name
		if function.Recv != nil || len(made) != 1 || declared[baseName(made[0].kind)] == nil ||
			!strings.HasPrefix(called, "New") && !strings.HasPrefix(called, "Open") {
			continue
		}
		var arguments []string
		for _, each := range fields(function.Type.Params) {
			if _, variadic := each.kind.(*ast.Ellipsis); !variadic {
				arguments = append(arguments, s.argument(each))
			}
		}
		call := fmt.Sprintf("%s.%s(%s) // TODO: choose the arguments", name, called, strings.Join(arguments, ", "))
		if s.subject, s.setup = baseName(made[0].kind), "subject := "+call; fails {
			s.setup = "subject, err := " + call + "\nif err != nil {\n    return err\n}"
		}
		return function
	}
	return nil
}

func (s *specDraft) argument(given field) string {
	kind, called := given.kind, types.ExprString(given.kind)
	if declared[called] != nil {
		kind = declared[called]
	}
	switch kind := kind.(type) {
	case *ast.FuncType:
		return "func" + s.fake(given.name, kind)
	case *ast.InterfaceType:
		if declared[called] == nil {
			break
		}
		if !strings.Contains(strings.Join(s.driver, "\n"), "type fake"+called+" ") {
			methods, foreign := s.methods(called, kind)
			s.driver = append(s.driver, "// TODO: make it behave as a real one would.")
			s.driver = append(s.driver, "type fake"+called+" struct{"+strings.Join(foreign, "; ")+"}")
			s.driver = append(s.driver, methods...)
		}
		return "fake" + called + "{}"
	case *ast.MapType:
		return outside(given.kind) + "{}"
	}
	if called == "int" {
		return "4"
	}
	return "*new(" + outside(given.kind) + ")"
}

// methods gives those of a fake, and the interfaces of other packages that it must embed.
func (s *specDraft) methods(called string, of *ast.InterfaceType) (methods, foreign []string) {
	for _, each := range fields(of.Methods) {
		if signature, ok := each.kind.(*ast.FuncType); ok {
			methods = append(methods, fmt.Sprintf("func (fake%s) %s%s", called, each.name, s.fake(called+"."+each.name, signature)))
		} else if embedded, ok := declared[types.ExprString(each.kind)].(*ast.InterfaceType); ok {
			more, others := s.methods(called, embedded)
			methods, foreign = append(methods, more...), append(foreign, others...)
		} else {
			foreign = append(foreign, types.ExprString(each.kind))
		}
	}
	return methods, foreign
}

// fake gives the signature and the body of a dependency that fails when it is told to.
func (s *specDraft) fake(point string, signature *ast.FuncType) string {
	var given, returned []string
	for _, each := range fields(signature.Params) {
		given = append(given, outside(each.kind))
	}
	values, fails := results(signature)
	for _, each := range values {
		returned = append(returned, "_ "+outside(each.kind))
	}
	body := "return"
	if fails {
		s.failures = append(s.failures, point)
		returned, body = append(returned, "err error"), fmt.Sprintf("err = inject(%q); return", point)
	}
	return fmt.Sprintf("(%s) (%s) { %s }", strings.Join(given, ", "), strings.Join(returned, ", "), body)
}

func (s *specDraft) closes(method *ast.FuncDecl) bool {
	called := method.Name.Name
	given, arguments := withoutContext(method.Type)
	if called != "Close" && called != "Stop" && called != "Shutdown" || len(given) > 0 {
		return false
	}
	s.teardown = "subject." + called + "(" + strings.Join(arguments, "") + ")"
	if values, fails := results(method.Type); fails && len(values) == 0 {
		s.teardown = "return " + s.teardown
	}
	return true
}

// withoutContext gives the other parameters, and the argument for a context that comes first.
func withoutContext(function *ast.FuncType) (given []field, arguments []string) {
	if given = fields(function.Params); len(given) > 0 && types.ExprString(given[0].kind) == "context.Context" {
		return given[1:], []string{"context.Background()"}
	}
	return given, nil
}

func entry(function *ast.FuncDecl, label, callee string) string {
	given, arguments := withoutContext(function.Type)
	var targets, after []string
	values, fails := results(function.Type)
	input, from, sendable := together(given, "in")
	output, to, returnable := together(values, "out")
	if !sendable || !returnable {
		return fmt.Sprintf("  # TODO: %s takes or returns more than plain data, so write its entry yourself.\n", function.Name.Name)
	}
	for i, each := range given {
		arguments = append(arguments, converted(from[i], each.kind))
	}
	for i, each := range values {
		targets = append(targets, fmt.Sprint("got", i+1))
		after = append(after, fmt.Sprintf("%s = (%s)(got%d)", to[i], plain(each.kind, false), i+1))
	}
	if fails {
		targets = append(targets, "err")
	}
	call := callee + "(" + strings.Join(arguments, ", ") + ")"
	if len(values) > 0 {
		call = strings.Join(targets, ", ") + " := " + call
	} else if fails {
		call = "err = " + call
	}
	if regexp.MustCompile(`^(?i:on|off|yes|no|true|false|null)$`).MatchString(label) { // not text to YAML
		label = `"` + label + `"`
	}
	text := "  " + label + ":\n"
	if len(given) > 0 {
		text += fmt.Sprintf("    input: %q\n", input) + block("    ", "generate", `panic("TODO: set in, with r")`)
	}
	if len(values) > 0 {
		text += fmt.Sprintf("    output: %q\n", output)
	}
	return text + block("    ", "call", append([]string{call}, after...)...) +
		block("    ", "reference", `panic("TODO: set out or err, or give an invariant instead")`) +
		"    # allocations: 0\n"
}
