package main

import "slices"

// An op is one IEEE operation, which every target rounds alike.
type op int

const (
	opInput op = iota
	opConstant
	opAdd
	opSub
	opMul
	opDiv
	opFMA
	opAtLeast
	opAtMost
	opNegAbs
	opIfLess
	opPow2
	opIfEqual
	opSqrt
)

// An expr is an operation and its operands. One that is used twice is computed once.
type expr struct {
	op    op
	args  []*expr
	name  string  // of an input
	value float64 // of a constant, before it is rounded to a precision
}

func apply(op op, args ...*expr) *expr { return &expr{op: op, args: args} }

func constant(value float64) *expr { return &expr{op: opConstant, value: value} }

func add(a, b *expr) *expr { return apply(opAdd, a, b) }
func sub(a, b *expr) *expr { return apply(opSub, a, b) }
func mul(a, b *expr) *expr { return apply(opMul, a, b) }
func div(a, b *expr) *expr { return apply(opDiv, a, b) }

// fma is a×b + c, rounded once.
func fma(a, b, c *expr) *expr { return apply(opFMA, a, b, c) }

// atLeast and atMost compare, so that a NaN in a survives.
func atLeast(a, lo *expr) *expr { return apply(opAtLeast, a, lo) }
func atMost(a, hi *expr) *expr  { return apply(opAtMost, a, hi) }

// negAbs is -|a|.
func negAbs(a *expr) *expr { return apply(opNegAbs, a) }

// ifLess is yes if a < b, and otherwise no.
func ifLess(a, b, yes, no *expr) *expr { return apply(opIfLess, a, b, yes, no) }

// ifEqual is yes if a = b, and otherwise no.
func ifEqual(a, b, yes, no *expr) *expr { return apply(opIfEqual, a, b, yes, no) }

func sqrt(a *expr) *expr { return apply(opSqrt, a) }

// pow2 shifts the lowest bits of a into the exponent field.
func pow2(a *expr) *expr { return apply(opPow2, a) }

// polynomial is c[0] + c[1]·a + c[2]·a² + …, by Horner's rule.
func polynomial(a *expr, c ...float64) *expr {
	sum := constant(c[len(c)-1])
	for _, coefficient := range slices.Backward(c[:len(c)-1]) {
		sum = fma(sum, a, constant(coefficient))
	}
	return sum
}

func (e *expr) isLeaf() bool { return len(e.args) == 0 }

// operations lists all but the leaves, each after its operands.
func (e *expr) operations() []*expr {
	var list []*expr
	var visit func(*expr)
	visit = func(e *expr) {
		if e.isLeaf() || slices.Contains(list, e) {
			return
		}
		for _, arg := range e.args {
			visit(arg)
		}
		list = append(list, e)
	}
	visit(e)
	return list
}

// bundles cuts the operations into ones and twos. The first of two is read only by the
// second, so its result needs a register for just a moment.
func (e *expr) bundles() (list [][]*expr) {
	for rest := e.operations(); len(rest) > 0; {
		n := 1
		if len(rest) > 1 && rest[0].op != opFMA && !reads(rest[2:], rest[0]) {
			n = 2
		}
		list, rest = append(list, rest[:n]), rest[n:]
	}
	return list
}

// mostHeld returns the most results that wait between one bundle and the next.
func (e *expr) mostHeld() (most int) {
	operations, done := e.operations(), 0
	for _, bundle := range e.bundles() {
		done += len(bundle)
		held := 0
		for _, o := range operations[:done] {
			if reads(operations[done:], o) {
				held++
			}
		}
		most = max(most, held)
	}
	return most
}

// reads reports whether any of the operations has e as an operand.
func reads(operations []*expr, e *expr) bool {
	return slices.ContainsFunc(operations, func(o *expr) bool { return slices.Contains(o.args, e) })
}
