package main

import (
	"crypto/sha256"
	"encoding"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand"
	"reflect"
	"runtime/debug"
	"sort"
	"strings"

	"onlookercheck/protocol"
	"onlookercheck/task"
)

// A source hashes a counter. math/rand's own has few enough seeds to be found from its output.
type source struct {
	key   string
	count uint64
}

func (s *source) Seed(int64) {}

func (s *source) Int63() int64 {
	s.count++
	sum := sha256.Sum256(binary.LittleEndian.AppendUint64([]byte(s.key), s.count))
	return int64(binary.LittleEndian.Uint64(sum[:]) >> 1)
}

// Each check has a stream of its own, so that it replays whatever became of the others.
func (c *check) random() *rand.Rand { return rand.New(&source{key: plan.Seed + c.name}) }

// An oracle follows one instance of the candidate's.
type oracle struct {
	task.OnlookerModel
	random *rand.Rand
	done   []any // the inputs of the calls that succeeded
	exact  bool  // whether the reference still knows what to expect
}

// A testCase is a call, with what the reference made of it.
type testCase struct {
	protocol.Call
	want any
	err  error
}

func newOracle(random *rand.Rand) *oracle {
	o := &oracle{random: random, exact: true}
	trusted("`model`", func() { task.OnlookerOpen(&o.OnlookerModel) })
	return o
}

// trusted runs code of the spec's that has had nothing from the candidate.
func trusted(what string, step func()) {
	defer func() {
		if value := recover(); value != nil {
			panic(specFault(fmt.Sprintf("%s panicked: %v%s", what, value, inSpec(debug.Stack()))))
		}
	}()
	step()
}

func inSpec(stack []byte) string {
	if line := specsLine(string(stack)); line != "" {
		return " at " + line
	}
	return ""
}

// specsLine is the first in a stack. Only newer toolchains put a folder before the spec's name.
func specsLine(stack string) string {
	for _, line := range strings.Split(stack, "\n") {
		place := line[strings.LastIndexAny(line, "\t/")+1:]
		if strings.HasPrefix(place, plan.SpecName+":") {
			place, _, _ = strings.Cut(place, " +0x")
			return place
		}
	}
	return ""
}

func encoded(value any) json.RawMessage {
	data, err := json.Marshal(value)
	must(err)
	return data
}

func decoded(data []byte, like any) (any, error) {
	into := reflect.New(reflect.TypeOf(like))
	err := json.Unmarshal(data, into.Interface())
	return into.Elem().Interface(), err
}

// asSent is a value as the other side gets it.
func asSent(data []byte, like any) any {
	value, err := decoded(data, like)
	must(err)
	return value
}

func (o *oracle) input(call protocol.Call) any {
	return asSent(call.Input, o.Entries[call.Entry].Input)
}

// generate makes up calls of one entry, or of any.
func (o *oracle) generate(count int, only string) []testCase {
	cases := make([]testCase, count)
	for i := range cases {
		q := &cases[i]
		if q.Entry = only; only == "" {
			q.Entry = plan.Entries[o.random.Intn(len(plan.Entries))].Name
		}
		entry := o.Entries[q.Entry]
		trusted("`generate` of "+q.Entry, func() { q.Input = encoded(entry.Generate(o.random)) })
		if entry.Reference != nil {
			trusted("`reference` of "+q.Entry, func() {
				q.want, q.err = entry.Reference(o.input(q.Call))
				q.want = asSent(encoded(q.want), entry.Output)
			})
		}
	}
	return cases
}

// An invariant that panics on what the candidate returned does not hold.
func holds(invariant func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("it panicked: %v%s", value, inSpec(debug.Stack()))
		}
	}()
	return invariant()
}

func (o *oracle) note(q testCase, result protocol.Result) {
	if o.Invariant != nil && !result.Failed {
		o.done = append(o.done, o.input(q.Call))
	}
}

// fault says what is wrong with a result, if anything.
func (o *oracle) fault(q testCase, result protocol.Result) (summary, detail string) {
	entry, given := o.Entries[q.Entry], func() string { return "input: " + clip(show(o.input(q.Call)), 1500) }
	if result.Panic != "" {
		return q.Entry + " panicked", given() + "\n" + result.Panic
	}
	got, err := decoded(result.Output, entry.Output)
	if err != nil && !result.Failed {
		return q.Entry + " returned what cannot be read", given() + "\n" + err.Error()
	}
	var failure error
	if result.Failed {
		failure = fmt.Errorf("%s", result.Error)
	}
	o.note(q, result)
	if entry.Reference != nil && o.exact {
		if result.Failed != (q.err != nil) || !result.Failed && show(got) != show(q.want) {
			return q.Entry + " differs from the reference",
				given() + "\n" + contrast(outcome(got, failure), outcome(q.want, q.err))
		}
	}
	if entry.Invariant != nil {
		if err := holds(func() error { return entry.Invariant(o.input(q.Call), got, failure) }); err != nil {
			return q.Entry + " breaks its invariant",
				fmt.Sprintf("%v\n%s\ngot:   %s", err, given(), clip(outcome(got, failure), 1500))
		}
	}
	return "", ""
}

func (o *oracle) stateFault(data []byte) (summary, detail string) {
	state, err := decoded(data, o.State)
	if err != nil {
		return "the state cannot be read", err.Error()
	}
	if o.Invariant != nil {
		if err := holds(func() error { return o.Invariant(state, o.done) }); err != nil {
			return "the state breaks its invariant", fmt.Sprintf("%v\nstate: %s", err, show(state))
		}
	}
	if o.Reference != nil && o.exact {
		if want := o.expectedState(); show(asSent(want, o.State)) != show(state) {
			return "the state differs from the reference", contrast(show(state), show(asSent(want, o.State)))
		}
	}
	return "", ""
}

func (o *oracle) expectedState() (data []byte) {
	trusted("`reference` of the state", func() { data = encoded(o.Reference()) })
	return data
}

func outcome(value any, err error) string {
	if err != nil {
		return fmt.Sprintf("the error %q", err)
	}
	return show(value)
}

// contrast begins near the first difference.
func contrast(got, want string) string {
	same := 0
	for same < len(got) && same < len(want) && got[same] == want[same] {
		same++
	}
	if same > 200 {
		got, want = "…"+got[same-60:], "…"+want[same-60:]
	}
	return "got:   " + clip(got, 1500) + "\nwant:  " + clip(want, 1500)
}

// show spells equal values alike. Nil counts as empty.
func show(value any) string { return spell(reflect.ValueOf(value)) }

func spell(v reflect.Value) string {
	var parts []string
	if v.IsValid() && v.CanInterface() && encodesItself(v.Type()) {
		own := reflect.New(v.Type())
		own.Elem().Set(v)
		data, _ := json.Marshal(own.Interface())
		return string(data)
	}
	switch v.Kind() {
	case reflect.Invalid:
		return "nil"
	case reflect.Pointer, reflect.Interface:
		return spell(v.Elem())
	case reflect.Float32, reflect.Float64:
		if v.Float() == 0 { // of either sign
			return "0"
		}
		return fmt.Sprint(v)
	case reflect.String:
		return fmt.Sprintf("%q", v.String())
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 {
			return fmt.Sprintf("%q", v.Bytes())
		}
		for i := 0; i < v.Len(); i++ {
			parts = append(parts, spell(v.Index(i)))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case reflect.Map:
		for _, key := range v.MapKeys() {
			parts = append(parts, spell(key)+": "+spell(v.MapIndex(key)))
		}
		sort.Strings(parts)
	case reflect.Struct:
		for i := 0; i < v.NumField(); i++ {
			parts = append(parts, v.Type().Field(i).Name+": "+spell(v.Field(i)))
		}
	default:
		return fmt.Sprint(v)
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

func encodesItself(t reflect.Type) bool {
	switch reflect.Zero(reflect.PointerTo(t)).Interface().(type) {
	case json.Marshaler, encoding.TextMarshaler:
		return true
	}
	return false
}

// trySpec tries the spec on its own reference, before any candidate can be blamed for it.
func trySpec() {
	o := newOracle(rand.New(&source{key: plan.Seed}))
	for _, each := range plan.Entries {
		checkSendable("`input` of "+each.Name, o.Entries[each.Name].Input)
		checkSendable("`output` of "+each.Name, o.Entries[each.Name].Output)
	}
	whole := true
	for _, q := range o.generate(200, "") {
		if o.Entries[q.Entry].Reference == nil {
			whole = false
		} else if summary, detail := o.fault(q, protocol.Result{
			Output: encoded(q.want), Failed: q.err != nil, Error: fmt.Sprint(q.err),
		}); summary != "" {
			panic(specFault("by its own reference, " + summary + "\n" + detail))
		}
	}
	if o.HasState {
		checkSendable("`type` of the state", o.State)
	}
	if o.Reference != nil && whole {
		if summary, detail := o.stateFault(o.expectedState()); summary != "" {
			panic(specFault("by its own reference, " + summary + "\n" + detail))
		}
	}
}

// A field that JSON drops would compare as equal whatever it held.
func checkSendable(what string, zero any) {
	seen := map[reflect.Type]bool{}
	var walk func(reflect.Type)
	walk = func(t reflect.Type) {
		if t == nil {
			panic(specFault(what + " must not be an interface"))
		}
		if seen[t] || encodesItself(t) {
			return
		}
		seen[t] = true
		switch t.Kind() {
		case reflect.Map:
			if _, err := json.Marshal(reflect.MakeMap(t).Interface()); err != nil {
				panic(specFault(fmt.Sprintf("%s holds a %v, whose keys JSON cannot carry", what, t)))
			}
			walk(t.Elem())
		case reflect.Pointer, reflect.Slice, reflect.Array:
			walk(t.Elem())
		case reflect.Struct:
			for i := 0; i < t.NumField(); i++ {
				if field := t.Field(i); !field.IsExported() || field.Tag.Get("json") == "-" {
					panic(specFault(what + " has the field " + field.Name + ", which JSON leaves out"))
				}
				walk(t.Field(i).Type)
			}
		case reflect.Chan, reflect.Func, reflect.Interface, reflect.Complex64, reflect.Complex128:
			panic(specFault(fmt.Sprintf("%s holds a %v, which JSON cannot carry", what, t)))
		}
	}
	walk(reflect.TypeOf(zero))
}
