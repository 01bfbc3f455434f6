package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A scalar is a type of PTX, such as "s32".
type scalar string

const pred scalar = "pred"

func (t scalar) bytes() int    { return number(string(t[1:])) / 8 }
func (t scalar) isFloat() bool { return t[0] == 'f' }

// resized returns the type of the same kind that has the given size.
func (t scalar) resized(bytes int) scalar { return scalar(fmt.Sprintf("%c%d", t[0], 8*bytes)) }

// inC returns the name that ptx.h has for the type.
func (t scalar) inC() string {
	if t[0] == 'b' {
		return "u" + string(t[1:])
	}
	return string(t)
}

// recast gives a value another type. Between an integer and a float it keeps the bits.
func recast(value string, from, to scalar) string {
	switch {
	case from.inC() == to.inC():
		return value
	case from.isFloat() || to.isFloat():
		return fmt.Sprintf("bits<%s>(%s)", to.inC(), value)
	}
	return fmt.Sprintf("%s(%s)", to.inC(), value)
}

func variable(register string) string { return "r_" + strings.TrimPrefix(register, "%") }

var (
	operand        = regexp.MustCompile(`\{[^}]*\}|[^, ]+`)
	integerLiteral = regexp.MustCompile(`^(-?(?:0x[[:xdigit:]]+|\d+))U?$`)
	floatLiteral   = regexp.MustCompile(`^0(?:[fF]([[:xdigit:]]{8})|[dD]([[:xdigit:]]{16}))$`)
	addressed      = regexp.MustCompile(`^\[([%\w]+)(?:\+(-?\d+))?\]$`)

	specialRegisters = map[string]string{
		"%tid.x": "running.thread", "%ntid.x": "running.threads", "%ctaid.x": "running.block", "%nctaid.x": "running.blocks",
		"%laneid": "(running.thread % kWarpSize)",
	}
)

func splitOperands(list string) []string { return operand.FindAllString(list, -1) }

// elements returns the parts of a vector such as {%f1, %f2}, or else the operand itself.
func elements(operand string) []string { return splitOperands(strings.Trim(operand, "{}")) }

// A statement is an instruction that is being translated. It keeps the first error.
type statement struct {
	*kernel
	operands []string
	err      error
}

func (s *statement) refuse(format string, args ...any) string {
	s.err = cmp.Or(s.err, fmt.Errorf(format, args...))
	return ""
}

// has reports whether there are count operands, and refuses the instruction if not.
func (s *statement) has(count int) bool {
	if len(s.operands) != count {
		s.refuse("it has %d operands, and should have %d", len(s.operands), count)
	}
	return s.err == nil
}

// value returns an expression for an operand, as the given type.
func (s *statement) value(operand string, t scalar) string {
	if name, negated := strings.CutPrefix(operand, "!"); negated && t == pred {
		return "!" + s.value(name, t)
	}
	if own, ok := s.registers[operand]; ok {
		return recast(variable(operand), own, t)
	}
	if special, ok := specialRegisters[operand]; ok {
		return recast(special, "u32", t)
	}
	if found := integerLiteral.FindStringSubmatch(operand); found != nil && !t.isFloat() {
		return fmt.Sprintf("%s(%sull)", t.inC(), found[1])
	}
	if found := floatLiteral.FindStringSubmatch(operand); found != nil && len(operand)-2 == 2*t.bytes() {
		raw := scalar("u").resized(t.bytes())
		return recast(fmt.Sprintf("%s(0x%s)", raw, found[1]+found[2]), raw, t)
	}
	return recast(s.sharedAddress(operand), "u32", t)
}

func (s *statement) sharedAddress(name string) string {
	if slices.Contains(s.module.dynamic, name) {
		return "dynamic_shared"
	}
	for _, declaration := range s.module.statics {
		found := staticShared.FindStringSubmatch(declaration)
		if _, placed := s.shared[name]; found[3] == name && !placed {
			s.declareShared(found)
		}
	}
	if address, ok := s.shared[name]; ok {
		return fmt.Sprintf("%du", address)
	}
	return s.refuse("unknown operand %s", name)
}

// assign returns a statement that puts an expression of the given type in a register.
func (s *statement) assign(register string, t scalar, expression string) string {
	own, ok := s.registers[register]
	if !ok {
		return s.refuse("unknown register %s", register)
	}
	return fmt.Sprintf("%s = %s;", variable(register), recast(fmt.Sprintf("%s(%s)", t.inC(), expression), t, own))
}

// address returns an expression for an operand such as [%rd1+16].
func (s *statement) address(operand string) string {
	found := addressed.FindStringSubmatch(operand)
	if found == nil {
		return s.refuse("unknown address %s", operand)
	}
	return fmt.Sprintf("%s + %s", s.value(found[1], "u64"), cmp.Or(found[2], "0"))
}
