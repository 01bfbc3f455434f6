package checker

import "context"

// Recv and Collective stand for the calls of package mpi, whose names the checker reads from the stack.
func Recv(c *Checker, t Target) (woken func()) { return c.Park(context.Background(), t) }

func Collective(l *Log, call *Call) { l.Begin(call) }
