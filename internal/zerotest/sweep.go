package zerotest

import (
	"cmp"
	"fmt"
	"go/token"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// A Sweep describes the package in the test's working folder.
type Sweep struct {
	// Funcs holds every exported function, the generic ones instantiated.
	Funcs []any
	// Good returns a good value for each type of parameter. The first that fits
	// is used, but see [Named]. A variadic parameter needs none. The methods of
	// those values whose types the package declares are swept too.
	//
	// Good runs again for each call, so a call may close or spoil what it is
	// given. No call with good values may block for long.
	Good func(t *testing.T) []any
	// Exempt gives the reason to leave out a function, as "Main", or a method,
	// as "Output.At".
	Exempt map[string]string

	folder   string
	patience time.Duration
	fail     func(t *testing.T, err error)
}

// A function is a function, or a method with its receiver as first parameter.
type function struct {
	name   string
	value  reflect.Value
	params []string
	method bool
}

// Run makes each call as a subtest, named like "Open/network=zero".
func (s Sweep) Run(t *testing.T) {
	t.Helper()
	s.patience = cmp.Or(s.patience, 30*time.Second)
	if s.fail == nil {
		s.fail = func(t *testing.T, err error) { t.Error(err) }
	}
	if s.Good == nil {
		s.Good = func(*testing.T) []any { return nil }
	}
	src, err := parse(s.folder)
	if err != nil {
		t.Fatal(err)
	}
	good := s.Good(t)
	functions := s.functions(src, good)

	for _, name := range slices.Sorted(maps.Keys(src.params)) {
		if _, given := functions[name]; !given && token.IsExported(strings.Split(name, ".")[0]) && s.Exempt[name] == "" {
			s.fail(t, fmt.Errorf("%s is exported but not swept: add a function to Funcs, or a method's receiver to Good", name))
		}
	}
	for name := range s.Exempt {
		_, declared := src.params[name]
		if _, given := functions[name]; !declared && !given {
			s.fail(t, fmt.Errorf("%s is exempt, but there is no such function", name))
		}
		delete(functions, name)
	}
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		t.Run(name, func(t *testing.T) { s.sweep(t, functions[name], good) })
	}
}

// functions returns Funcs and the methods of the package's values among good.
func (s Sweep) functions(src *source, good []any) map[string]function {
	all := map[string]function{}
	for _, f := range s.Funcs {
		v := reflect.ValueOf(f)
		symbol := strings.TrimSuffix(runtime.FuncForPC(v.Pointer()).Name(), "[...]")
		name := symbol[strings.LastIndex(symbol, ".")+1:]
		all[name] = function{name: name, value: v, params: src.params[name]}
	}
	for _, g := range good {
		t := reflect.TypeOf(g)
		if t == nil || !src.types[baseName(t)] || !strings.HasPrefix(pointee(t).String(), src.name+".") {
			continue
		}
		for m := range t.Methods() {
			// Go itself panics if a value's method is called through a nil pointer.
			if onValue, ok := pointee(t).MethodByName(m.Name); ok {
				m = onValue
			}
			name := baseName(t) + "." + m.Name
			all[name] = function{name: name, value: m.Func, params: src.params[name], method: true}
		}
	}
	return all
}

// param returns the name of parameter i. A promoted method has no source.
func (f function) param(i int) string {
	switch {
	case f.method && i == 0:
		return "receiver"
	case i < len(f.params):
		return f.params[i]
	}
	return fmt.Sprint("argument", i)
}

// arguments returns good arguments for f.
func (f function) arguments(good []any) ([]reflect.Value, error) {
	signature := f.value.Type()
	args := make([]reflect.Value, signature.NumIn())
	for i := range args {
		t := signature.In(i)
		if v, ok := pick(good, f.name, f.param(i), t); ok {
			args[i] = v
		} else if v, ok := pick(good, f.name, f.param(i), reflect.PointerTo(t)); ok {
			args[i] = v.Elem()
		} else if signature.IsVariadic() && i == len(args)-1 {
			args[i] = reflect.Zero(t)
		} else {
			return nil, fmt.Errorf("%s: Good has no %v for %s", f.name, t, f.param(i))
		}
	}
	return args, nil
}

// sweep calls f with each form of each argument, and then with nothing but zeros.
func (s Sweep) sweep(t *testing.T, f function, good []any) {
	samples, err := f.arguments(good)
	if err != nil {
		s.fail(t, err)
		return
	}
	try := func(name string, spoil func(args []reflect.Value)) {
		t.Run(name, func(t *testing.T) {
			args, err := f.arguments(s.Good(t))
			if err == nil {
				spoil(args)
				err = call(f.value, args, s.patience)
			}
			if err != nil {
				s.fail(t, err)
			}
		})
	}

	signature, first := f.value.Type(), 0
	if f.method && !exportedHere(signature.In(0)) {
		first = 1 // Users can't make a zero value of this receiver.
	}
	for i := first; i < len(samples); i++ {
		for _, form := range forms(signature.In(i), samples[i].Type()) {
			try(f.param(i)+"="+form.name, func(args []reflect.Value) { args[i] = form.of(args[i]) })
		}
	}
	try("all=zero", func(args []reflect.Value) {
		for i := first; i < len(args); i++ {
			args[i] = reflect.Zero(signature.In(i))
		}
	})
}
