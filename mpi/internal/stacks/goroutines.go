package stacks

import (
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// A State says what a goroutine needs in order to go on. Each needs more of the others than the one before.
type State int

// The states.
const (
	Running   State = iota // nothing: it computes, or is in C or in a system call
	Asleep                 // time to pass, or input to come
	OnChannel              // a channel or a condition, which either a goroutine or a timer may serve
	Joining                // another goroutine: it waits for a WaitGroup, a mutex or a subtest
)

// A Goroutine is one of the program's, at one moment.
type Goroutine struct {
	Place
	State State
	// Main says that it runs the function given to mpi.Main, or the subtest that this has started.
	Main bool
}

// Goroutines returns those of the program, and leaves out Millrace's own. It stops them all for a moment.
func Goroutines() []Goroutine {
	for size := 64<<10 + 2<<10*runtime.NumGoroutine(); ; size *= 2 {
		dump := make([]byte, size)
		if n := runtime.Stack(dump, true); n < size {
			return parse(string(dump[:n]))
		}
	}
}

// A trace is one goroutine's part of a dump.
type trace struct {
	id, state string
	frames    []frame // the last is the go statement, if there was one
	parent    string  // the id of the goroutine that ran that
}

var (
	header  = regexp.MustCompile(`^goroutine (\d+) [^\[]*\[([^,\]]+)`)
	creator = regexp.MustCompile(`^created by (\S+)(?: in goroutine (\d+))?`)
)

func parseTrace(text string) (t trace) {
	lines := strings.Split(text, "\n")
	if match := header.FindStringSubmatch(lines[0]); match != nil {
		t.id, t.state = match[1], match[2]
	}
	for i := 1; i < len(lines); i++ {
		line, isLine := strings.CutPrefix(lines[i], "\t")
		if !isLine {
			continue
		}
		function := lines[i-1]
		if match := creator.FindStringSubmatch(function); match != nil {
			function, t.parent = match[1], match[2]
		} else if arguments := strings.LastIndexByte(function, '('); arguments > 0 {
			function = function[:arguments]
		}
		line, _, _ = strings.Cut(line, " +0x")
		t.frames = append(t.frames, frame{function, line})
	}
	return t
}

const (
	// mainStarter starts the goroutine for the function given to mpi.Main.
	mainStarter = module + "mpi.guard"
	subtest     = "testing.(*T).Run"
)

func parse(dump string) (goroutines []Goroutine) {
	var traces []trace
	for text := range strings.SplitSeq(dump, "\n\n") {
		if t := parseTrace(text); len(t.frames) > 0 {
			traces = append(traces, t)
		}
	}
	main := mainOf(traces)
	for i, t := range traces {
		if t.startedBy(mainStarter) {
			for len(t.frames) > 1 && isOurs(t.frames[len(t.frames)-1].function) {
				t.frames = t.frames[:len(t.frames)-1]
			}
		} else if !t.isPrograms() {
			continue
		}
		goroutines = append(goroutines, Goroutine{placeOf(t.frames), t.needs(), i == main})
	}
	return goroutines
}

// mainOf returns the index of the main goroutine, or -1 once that has returned.
func mainOf(traces []trace) int {
	main := slices.IndexFunc(traces, func(t trace) bool { return t.startedBy(mainStarter) })
	for main >= 0 && traces[main].frames[0].function == subtest {
		inner := slices.IndexFunc(traces, func(t trace) bool { return t.startedBy(subtest) && t.parent == traces[main].id })
		if inner < 0 {
			break
		}
		main = inner
	}
	return main
}

func (t trace) startedBy(function string) bool { return t.frames[len(t.frames)-1].function == function }

// isPrograms is false for the goroutine that has called mpi.Main, for those that Millrace
// has started, and for the one that takes signals.
func (t trace) isPrograms() bool {
	if slices.ContainsFunc(t.frames, func(f frame) bool { return f.function == module+"mpi.Main" }) {
		return false
	}
	for _, f := range slices.Backward(t.frames) {
		if isOurs(f.function) || strings.HasPrefix(f.function, "os/signal.") {
			return false
		}
		if !isStandard(f.function) {
			break
		}
	}
	return true
}

// needs reads the reasons for waiting that are listed in runtime/runtime2.go.
func (t trace) needs() State {
	switch word, _, _ := strings.Cut(t.state, " "); {
	case word == "sleep", word == "IO":
		return Asleep
	case word == "chan" && strings.HasPrefix(t.frames[0].function, "testing."):
		return Joining
	case word == "chan", word == "select", word == "sync.Cond.Wait":
		return OnChannel
	case word == "semacquire", strings.HasPrefix(word, "sync."):
		return Joining
	}
	return Running
}
