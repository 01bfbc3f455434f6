package keyed

import "context"

// A Role says what a send or a receive is for, where it is part of a service that is
// built on the channel. It rides on the call's context, and is looked at only to
// explain the call or to find that it can't finish.
type Role struct {
	// Name, unless empty, is what to call the call.
	Name string
	// Background marks a call that may rightly wait for ever, as a server's does
	// for work. It is never reported as stalled.
	Background bool
	// Awaits, for a receive from AnyRank, returns the ranks that could end the wait,
	// in ascending order, and how many of them that takes. It must not call the channel.
	Awaits func() (ranks []int, needed int)
}

type roleKey struct{}

// WithRole returns a context whose calls have a role.
func WithRole(ctx context.Context, role Role) context.Context {
	return context.WithValue(ctx, roleKey{}, role)
}

func (c *Call) role() Role {
	role, _ := c.ctx.Value(roleKey{}).(Role)
	return role
}

// idle reports whether the call may rightly wait for ever. A plain receive from
// AnyRank may, since that is how a server waits for work.
func (c *Call) idle() bool {
	role := c.role()
	return role.Background || c.listening() && role.Awaits == nil
}

func (c *Call) listening() bool { return c.signature.Kind == KindRecv && c.signature.Root == AnyRank }

// diagnosis explains why a receive from AnyRank is still waiting.
func (r Role) diagnosis() *Diagnosis {
	d := new(Diagnosis)
	if r.Awaits != nil {
		d.Missing, _ = r.Awaits()
	}
	return d
}
