package main

import (
	"fmt"
	"strings"
)

// atomics has the atomic operations. $1 is the value in memory, and $2 the operand.
// Sums of floats are left out, since their order is not fixed.
var atomics = map[string]form{
	"or":   {types: "b32 b64", meaning: "$1 | $2"},
	"and":  {types: "b32 b64", meaning: "$1 & $2"},
	"xor":  {types: "b32 b64", meaning: "$1 ^ $2"},
	"exch": {types: "b32 b64", meaning: "$2"},
	"add":  {types: "s32 u32 u64", meaning: "u64($1) + u64($2)"},
	"min":  {types: "s32 u32 s64 u64", meaning: "lesser($1, $2)"},
	"max":  {types: "s32 u32 s64 u64", meaning: "greater($1, $2)"},
}

func (s *statement) loadParameter(t scalar) string {
	position, ok := s.parameters[strings.Trim(s.operands[1], "[]")]
	if !ok {
		return s.refuse("unknown parameter %s", s.operands[1])
	}
	return s.assign(s.operands[0], t, fmt.Sprintf("argument<%s>(arguments[%d])", t.inC(), position))
}

// locate returns a declaration of p, which points at count numbers in a state space.
func (s *statement) locate(space, operand string, t scalar, count int, use string) string {
	s.work += count * t.bytes()
	return fmt.Sprintf("auto* p = (%s*)in_%s(%s, %d, Use::%s);", t.inC(), space, s.address(operand), count*t.bytes(), use)
}

// access translates a load or a store. A constant load goes through a cache that stores don't update.
func (s *statement) access(stores bool, space string, constant bool, count int, t scalar) string {
	registers, address, use := elements(s.operands[0]), s.operands[1], "kRead"
	switch {
	case constant && (stores || space != "global"):
		return s.refuse("only a load from global memory can be .nc")
	case constant:
		use = "kReadConstant"
	case stores:
		registers, address, use = elements(s.operands[1]), s.operands[0], "kWrite"
	}
	if len(registers) != count {
		return s.refuse("it names %d registers, and should name %d", len(registers), count)
	}
	code := s.locate(space, address, t, count, use)
	for i, register := range registers {
		if stores {
			code += fmt.Sprintf(" p[%d] = %s;", i, s.value(register, t))
		} else {
			code += " " + s.assign(register, t, fmt.Sprintf("p[%d]", i))
		}
	}
	return "{ " + code + " }"
}

// atomic needs no lock, since one thread runs at a time.
func (s *statement) atomic(space string, f form, t scalar) string {
	update := strings.NewReplacer("$1", "old", "$2", s.value(s.operands[2], t)).Replace(f.meaning)
	return fmt.Sprintf("{ %s const auto old = *p; *p = %s; %s }", s.locate(space, s.operands[1], t, 1, "kAtomic"), update, s.assign(s.operands[0], t, "old"))
}
