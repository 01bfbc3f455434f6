package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	parameter   = regexp.MustCompile(`^\.param \.([bsuf](?:32|64)) (\w+),?$`)
	maxThreads  = regexp.MustCompile(`^\.maxntid (\d+), 1, 1$`)
	hint        = regexp.MustCompile(`^(\)|\.minnctapersm \d+|\.pragma "nounroll";)$`)
	register    = regexp.MustCompile(`^\.reg \.(pred|[bsu](?:16|32|64)|f32|f64) (%?\w+)(?:<(\d+)>)?;$`)
	label       = regexp.MustCompile(`^\$(\w+):$`)
	instruction = regexp.MustCompile(`^(?:@(\S+) )?([a-z][\w.]*)(?: (.*))?;$`)
)

// braces has the change in depth that each makes.
var braces = map[string]int{"{": 1, "}": -1}

// A kernel is an entry of a module, and as much of its translation as has been made.
type kernel struct {
	name           string
	module         *module
	maxThreads     int
	parameters     map[string]int // each one's position
	parameterBytes []string
	registers      map[string]scalar
	shared         map[string]int // each static array's address
	sharedBytes    int

	depth int // of braces
	ended bool
	body  strings.Builder
	// work counts the instructions since the last label or branch, and the bytes that they move.
	work int
}

func newKernel(name string, m *module) *kernel {
	return &kernel{name: name, module: m, maxThreads: 1024, parameters: map[string]int{}, registers: map[string]scalar{}, shared: map[string]int{}}
}

// staticBytes returns the size of static shared memory, at which dynamic shared memory begins.
func (k *kernel) staticBytes() int { return (k.sharedBytes + 15) &^ 15 }

func (k *kernel) function() string {
	return fmt.Sprintf("\nstatic void kernel_%s(const u64* arguments) {\nconstexpr u32 dynamic_shared = %d;\n%s}\n", k.name, k.staticBytes(), &k.body)
}

func (k *kernel) read(line string) error {
	if found := instruction.FindStringSubmatch(line); found != nil && k.depth > 0 {
		return k.addInstruction(found[1], found[2], found[3])
	}
	if found := parameter.FindStringSubmatch(line); found != nil {
		k.parameters[found[2]] = len(k.parameters)
		k.parameterBytes = append(k.parameterBytes, strconv.Itoa(scalar(found[1]).bytes()))
	} else if found := maxThreads.FindStringSubmatch(line); found != nil {
		k.maxThreads = number(found[1])
	} else if found := register.FindStringSubmatch(line); found != nil {
		k.declareRegisters(scalar(found[1]), found[2], found[3])
	} else if found := staticShared.FindStringSubmatch(line); found != nil {
		k.declareShared(found)
	} else if found := label.FindStringSubmatch(line); found != nil {
		k.chargeWork()
		fmt.Fprintf(&k.body, "%s:;\n", found[1])
	} else if step, ok := braces[line]; ok {
		k.depth += step
		k.ended = k.depth == 0
		k.body.WriteString(line + "\n")
	} else if !hint.MatchString(line) {
		return errors.New("unknown directive")
	}
	return nil
}

// number converts digits that a pattern has matched.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func (k *kernel) declareRegisters(t scalar, name, count string) {
	names := []string{name}
	if count != "" {
		names = names[:0]
		for i := range number(count) {
			names = append(names, name+strconv.Itoa(i))
		}
	}
	for _, name := range names {
		k.registers[name] = t
		fmt.Fprintf(&k.body, "%s %s; ", t.inC(), variable(name))
	}
	k.body.WriteString("\n")
}

// declareShared takes a match of staticShared.
func (k *kernel) declareShared(found []string) {
	align, bytes := number(found[1]), scalar(found[2]).bytes()*max(number(found[4]), 1)
	address := (k.sharedBytes + align - 1) / align * align
	k.shared[found[3]], k.sharedBytes = address, address+bytes
}

// chargeWork adds the work of a run of instructions to the stand-in's count, by which its virtual clock goes.
func (k *kernel) chargeWork() {
	if k.work > 0 {
		fmt.Fprintf(&k.body, "work += %d;\n", k.work)
	}
	k.work = 0
}

func (k *kernel) addInstruction(guard, opcode, operands string) error {
	s := statement{kernel: k, operands: splitOperands(operands)}
	code := s.translate(opcode)
	if guard != "" {
		code = fmt.Sprintf("if (%s) { %s }", s.value(guard, pred), code)
	}
	if k.work++; opcode == "ret" || strings.HasPrefix(opcode, "bra") {
		k.chargeWork()
	}
	k.body.WriteString(code + "\n")
	return s.err
}
