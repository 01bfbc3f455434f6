package checker

import (
	"cmp"
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace/mpi/internal/stacks"
)

// A finding is a mistake that must fail the job.
type finding struct {
	Kind   findingKind
	Text   string
	Status int // zero for 1
}

// A findingKind says how likely a finding is to be the cause, and not an effect. The likeliest comes first.
type findingKind int

const (
	disagreement findingKind = iota // two ranks have made different calls
	absence                         // a rank waits for one that has returned
	closing                         // a Close or a Free is involved, which a failing rank may have deferred
)

// find keeps this rank's first finding, for the next survey.
func (c *Checker) find(f finding) {
	if c.found == nil || f.Kind < c.found.Kind {
		c.found = &f
		c.ask(check)
	}
}

// Hold takes an error that may only be the effect of another rank's. It fails the job if no other error does.
func (c *Checker) Hold(status int, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.find(finding{closing, text, status})
}

// Describe returns the call to Millrace that the caller is in, with some arguments, as a finding would show it.
func Describe(args string) string {
	var stack stacks.Stack
	stacks.Capture(&stack)
	return (&Call{Args: args}).describe(stack.Place())
}

// Disagree fails the job for two calls, from Describe, that their ranks have compared themselves. It returns the text.
func (c *Checker) Disagree(on string, call string, otherRank int, otherCall string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	text := sideBySide("disagree on "+on, c.Rank, call, otherRank, otherCall)
	c.find(finding{Kind: disagreement, Text: text})
	return text
}

// sideBySide shows two ranks' calls under a title, which continues "ranks A and B".
func sideBySide(title string, a int, callOfA string, b int, callOfB string) string {
	if a > b {
		a, callOfA, b, callOfB = b, callOfB, a, callOfA
	}
	return fmt.Sprintf("ranks %d and %d %s:\n  rank %d: %s\n  rank %d: %s", a, b, title, a, callOfA, b, callOfB)
}

// Closings returns a context that ends when a Close or a Free must give way.
func (c *Checker) Closings() context.Context { return c.closings }

func (c *Checker) spreadGiveWay() {
	c.giveWay(c.GaveWay)
	for _, child := range Children(c.Rank, c.Size) {
		c.send(child, message{GiveWay: true})
	}
}

// fail ends the job, on rank 0. If it has failed already, a disagreement is still worth showing, as the likely cause.
func (c *Checker) fail(f finding) {
	if c.judge.failed {
		return
	}
	if c.judge.failed = c.Job.Fail(cmp.Or(f.Status, 1), f.Text); !c.judge.failed && f.Kind == disagreement {
		c.judge.failed = true
		c.Job.Print("before that, " + f.Text)
	}
}
