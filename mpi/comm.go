package mpi

import (
	"math"
	"strconv"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// Special ranks, tags and colors. They are far from zero, so that a neighbour
// computed as rank-1 is an error, and not a wildcard as it is in C.
const (
	AnySource = math.MinInt32 + iota // receives from any rank
	AnyTag                           // receives with any tag
	ProcNull                         // a peer with which every transfer succeeds at once, moving nothing
	Undefined                        // the color that joins no communicator; the rank of a process outside a group
)

// A Comm is a communicator: some ranks, and a space of messages among them that
// no other communicator sees.
//
// A nil *Comm is C's MPI_COMM_NULL, which [Comm.Split] gives to a rank that it
// leaves out. It has no ranks, freeing it does nothing, and every call on it is an [ErrComm].
type Comm struct {
	session    *session
	handle     libmpi.Handle
	rank, size int
	predefined bool          // the world or Self, which is never freed
	borrowed   bool          // the handle is C's to free
	log        *checker.Log  // nil under Init, and for a handle from C
	neighbors  *neighborhood // nil unless it is a grid or a graph

	// users counts the calls and requests under way, and one more until Free.
	// MPI gets the handle back when the last has gone.
	users            atomic.Int32
	freed, givenBack atomic.Bool

	turn turn
}

// newComm returns nil for the zero handle.
func (s *session) newComm(call string, handle libmpi.Handle) (*Comm, error) {
	if handle == 0 {
		return nil, nil
	}
	rank, size, err := libmpi.Place(handle)
	if err != nil {
		return nil, during(call, err)
	}
	c := &Comm{session: s, handle: handle, rank: rank, size: size, predefined: handle == libmpi.World || handle == libmpi.Self}
	c.users.Store(1)
	return c, nil
}

func (c *Comm) isNull() bool { return c == nil || c.handle == 0 }

func errNullComm(call string) error {
	return refuse(call, ErrComm, "the communicator is nil, as it is on a rank that Split, Create or CartCreate left out")
}

// Rank returns this process's rank, from 0 to Size()-1, or [Undefined] for a nil communicator.
func (c *Comm) Rank() int {
	if c.isNull() {
		return Undefined
	}
	return c.rank
}

// Size returns the number of ranks.
func (c *Comm) Size() int {
	if c == nil {
		return 0
	}
	return c.size
}

// Handle returns the MPI_Comm, for a C library that uses the same MPI. It is
// valid until Free. For a nil communicator it is MPI_COMM_NULL.
func (c *Comm) Handle() uintptr {
	if c.isNull() {
		return uintptr(libmpi.CommNull)
	}
	c.log.Uncheck() // C may make collectives on it, on only some ranks
	return uintptr(c.handle)
}

// Abort ends every rank of the job at once, with an exit status from 1 to 255.
// It does not return. Under [Main], returning an error is usually better.
func (c *Comm) Abort(status int) { abort(status) }

// Dup returns a communicator of the same ranks, with the same neighbors. It is collective.
func (c *Comm) Dup() (*Comm, error) {
	dup, err := c.derive("Dup", "", libmpi.Dup)
	if dup != nil {
		dup.neighbors = c.neighbors
	}
	return dup, err
}

// Split returns a communicator of the ranks that pass the same color, ordered by
// key and then by rank. It returns nil for the color [Undefined]. It is collective.
func (c *Comm) Split(color, key int) (*Comm, error) {
	switch {
	case color == Undefined:
		color = libmpi.Undefined
	case color < 0 || color > math.MaxInt32:
		return nil, refuse("Split", ErrArg, "color %d is outside 0..%d; pass mpi.Undefined to join nothing", color, math.MaxInt32)
	}
	if key != int(int32(key)) {
		return nil, refuse("Split", ErrArg, "key %d does not fit 32 bits", key)
	}
	return c.derive("Split", "", func(h libmpi.Handle) (libmpi.Handle, error) { return libmpi.Split(h, color, key) })
}

// SplitNode returns a communicator of the ranks that can share memory with this
// one, in their present order. It is collective.
func (c *Comm) SplitNode() (*Comm, error) { return c.derive("SplitNode", "", libmpi.SplitShared) }

// derive makes a communicator from c. args are those on which the ranks must agree.
func (c *Comm) derive(call, args string, create func(libmpi.Handle) (libmpi.Handle, error)) (*Comm, error) {
	var made libmpi.Handle
	if err := c.inTurn(call, &checker.Call{Kind: call, Args: args}, func() (err error) {
		made, err = create(c.handle)
		return err
	}); err != nil {
		return nil, err
	}
	derived, err := c.session.newComm(call, made)
	if derived == nil || c.log == nil {
		return derived, err
	}
	return derived, during(call, derived.openLog(c.log.Origin))
}

// Free gives the communicator back to MPI, which has as few as 2,000 of them.
// Calls and requests under way finish normally, and later ones fail. Every rank must call it.
func (c *Comm) Free() error {
	if c.isNull() {
		return nil
	}
	if c.predefined {
		return refuse("Free", ErrComm, "the world and Self belong to MPI")
	}
	if c.freed.Swap(true) {
		return refuse("Free", ErrComm, "the communicator was freed")
	}
	if c.leave() {
		c.giveBack()
	}
	return nil
}

// hold keeps the handle valid until release. A predefined one always is.
func (c *Comm) hold(call string) error {
	if c != nil && c.predefined {
		return nil
	}
	return c.count(call)
}

func (c *Comm) count(call string) error {
	if c.isNull() {
		return errNullComm(call)
	}
	c.users.Add(1)
	if c.freed.Load() {
		c.release()
		return refuse(call, ErrComm, "the communicator was freed")
	}
	return nil
}

// release may be called by the background goroutine, or under a request's mutex. Neither
// may wait for other ranks, as MPI_Comm_free is allowed to.
func (c *Comm) release() {
	if c.leave() {
		go c.giveBack()
	}
}

// leave counts a user out, and reports whether it was the last.
func (c *Comm) leave() bool {
	return !c.predefined && c.users.Add(-1) == 0 && !c.givenBack.Swap(true)
}

// giveBack fails only after shutdown, when that is moot.
func (c *Comm) giveBack() {
	c.log.Close()
	c.turn.caller.Close()
	if !c.borrowed {
		_ = libmpi.Free(c.handle)
	}
}

func (c *Comm) checkRank(call string, class ErrorClass, role string, rank int) error {
	if rank < 0 || rank >= c.size {
		return refuse(call, class, "%s %s is outside 0..%d", role, spell(rank), c.size-1)
	}
	return nil
}

// spell names the special values in a message.
func spell(n int) string {
	if n >= AnySource && n <= Undefined {
		return [...]string{"AnySource", "AnyTag", "ProcNull", "Undefined"}[n-AnySource]
	}
	return strconv.Itoa(n)
}
