package keyed

// A Role says what a send or a receive is for, where it is part of a service that is built
// on the channel. It is used only to describe the call, and to find that it can't finish.
type Role struct {
	// Name, unless empty, stands for the call in errors and warnings.
	Name string
	// Background marks a call that may wait for ever, as a server's does for work.
	// It is never reported as stalled.
	Background bool
	// Awaits, for a receive from AnyRank, returns the ranks that could end the wait,
	// in ascending order, and how many of them must answer. It must not call the channel.
	Awaits func() (ranks []int, needed int)
}

// noRole is the role of a user's own calls.
var noRole Role

// idle reports whether waiting for ever is normal for the call. It is for a plain receive
// from AnyRank, since that is how a server waits for work.
func (c *Call) idle() bool {
	return c.role.Background || c.fromAnyRank() && c.role.Awaits == nil
}

func (c *Call) fromAnyRank() bool { return c.signature.Kind == KindRecv && c.signature.Root == AnyRank }

// diagnosis explains why a receive from AnyRank is still waiting.
func (r *Role) diagnosis() *Diagnosis {
	d := new(Diagnosis)
	if r.Awaits != nil {
		d.Missing, _ = r.Awaits()
	}
	return d
}
