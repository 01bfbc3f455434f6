// Package stacks finds the line of the program from which Millrace was called,
// and says what the program's goroutines are doing.
package stacks

import (
	"fmt"
	"path"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// depth is enough frames to reach the program from the deepest of our own calls.
const depth = 24

// A Stack is the return addresses of a goroutine's innermost calls, and then zeros.
type Stack [depth]uintptr

// Capture fills a zero Stack, which may leave out the function that calls it. It follows frame pointers,
// as Go's execution tracer does, since [runtime.Callers] takes half as long as a short collective.
//
//go:noescape
func Capture(s *Stack)

// IsCurrent reports whether Capture, called from the same function, would give a Stack that begins with s.
//
//go:noescape
func IsCurrent(s *Stack) bool

// Trim drops the frames past the program's own, which make no difference to the Place.
func (s *Stack) Trim() {
	for i, pc := range s {
		if f := runtime.FuncForPC(pc - 1); f == nil || !isOurs(f.Name()) && !isStandard(f.Name()) {
			clear(s[i+1:])
			return
		}
	}
}

// Begins reports whether s is the other Stack, or that trimmed.
func (s *Stack) Begins(other *Stack) bool {
	for i, pc := range s {
		if pc != other[i] {
			return pc == 0
		}
	}
	return true
}

// A Place is a call to Millrace, and the line that made it.
type Place struct {
	Call string // such as "mpi.Recv"; empty outside Millrace
	Line string // such as "solver/main.go:12"
}

func (p Place) String() string { return p.Call + " at " + p.Line }

// Place returns the innermost call that the program made to Millrace.
func (s *Stack) Place() Place {
	var frames []frame
	for callers, more := runtime.CallersFrames(s[:]), true; more; {
		var f runtime.Frame
		if f, more = callers.Next(); f.Function != "" {
			frames = append(frames, frame{f.Function, fmt.Sprint(f.File, ":", f.Line)})
		}
	}
	return placeOf(frames)
}

type frame struct{ function, line string }

// placeOf takes frames from the innermost outwards.
func placeOf(frames []frame) (p Place) {
	for _, f := range frames {
		if isOurs(f.function) {
			p.Call = shortName.Replace(strings.TrimPrefix(f.function, module))
		} else if !isStandard(f.function) {
			p.Line = path.Join(path.Base(path.Dir(f.line)), path.Base(f.line))
			return p
		}
	}
	p.Line = "an unknown line"
	return p
}

const module = "github.com/millrace-hpc/millrace/"

var shortName = strings.NewReplacer("(*Comm).", "", "(*", "", ")", "", "[...]", "")

// isOurs reports whether a function is in package mpi or collectives, or in one that they stand on.
func isOurs(function string) bool {
	rest, inModule := strings.CutPrefix(function, module)
	return inModule && !strings.Contains(rest, "_test.") && slices.ContainsFunc(
		[]string{"mpi.", "mpi/internal/", "collectives.", "collectives/", "internal/libmpi.", "internal/progress.", "internal/panics."},
		func(prefix string) bool { return strings.HasPrefix(rest, prefix) })
}

// isStandard reports whether a function is in Go's own library, or in golang.org/x. The path
// of a standard package begins with no host's name, but so may that of the program's own module.
func isStandard(function string) bool {
	first, _, nested := strings.Cut(function, "/")
	if !nested {
		first, _, _ = strings.Cut(first, ".")
	}
	return first == "golang.org" || !strings.Contains(first, ".") && first != "main" && strings.TrimSuffix(first, "_test") != programRoot()
}

// programRoot returns the first element of the path of the program's module.
var programRoot = sync.OnceValue(func() (root string) {
	if build, ok := debug.ReadBuildInfo(); ok {
		root, _, _ = strings.Cut(build.Main.Path, "/")
	}
	return root
})
