package collectives

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// Number is any type that the channel can carry. Ranks must agree on the
// underlying type.
type Number interface{ raw.Number }

type callKind uint8

const (
	kindSend callKind = iota
	kindRecv
	kindBarrier
	kindBroadcast
	kindBroadcastFromSource
	kindReduce
	kindAllReduce
	kindReduceScatter
	kindScan
	kindGather
	kindGatherV
	kindScatter
	kindScatterV
	kindAllGather
	kindAllGatherV
	kindAllToAll
	kindAllToAllV
)

var kindNames = [...]string{
	"Send", "Recv", "Barrier", "Broadcast", "BroadcastFromSource",
	"Reduce", "AllReduce", "ReduceScatter", "Scan",
	"Gather", "GatherV", "Scatter", "ScatterV",
	"AllGather", "AllGatherV", "AllToAll", "AllToAllV",
}

func (k callKind) collective() bool { return k >= kindBarrier }

// none stands for a root or a length that a call doesn't have.
const none = -1

// A signature is what the ranks of a collective must agree on.
type signature struct {
	call    callKind
	element uint8 // a reflect.Kind
	op      Op
	root    int32 // of a send or receive: its peer
	length  int
}

func signatureOf[T Number](call callKind, length int) signature {
	return signature{call: call, element: uint8(reflect.TypeFor[T]().Kind()), root: none, length: length}
}

func (s signature) withOp(op Op) signature { s.op = op; return s }

func (s signature) withRoot(root int) signature { s.root = int32(root); return s }

// A Call describes one rank's call, for people to read.
type Call struct {
	Group, Key string
	Rank       int       // the caller, within Group
	Kind       string    // the function, such as "AllReduce"
	Type       string    // the element type; empty for a barrier
	Length     int       // the elements passed; -1 where ranks may differ
	Op         Op        // zero unless the call is a reduction
	Root       int       // the root, or the peer of a send or receive; -1 if there is none
	Since      time.Time // when a pending call began; zero in an error
}

func (s signature) describe(key Key, rank int) Call {
	c := Call{
		Group: key.group.name, Key: key.name, Rank: rank,
		Kind: kindNames[s.call], Length: s.length, Op: s.op, Root: int(s.root),
	}
	if s.element != 0 {
		c.Type = reflect.Kind(s.element).String()
	}
	return c
}

// String returns, for example: Reduce(3 float32, sum, root 0) on key "loss".
func (c Call) String() string {
	return fmt.Sprintf("%s on %s", c.arguments(), keyText(c.Group, c.Key))
}

func (c Call) arguments() string {
	var words []string
	switch {
	case c.Length != none:
		words = append(words, fmt.Sprintf("%d %s", c.Length, c.Type))
	case c.Type != "":
		words = append(words, c.Type)
	}
	if c.Op != 0 {
		words = append(words, c.Op.String())
	}
	if c.Root != none {
		role := "root"
		switch c.Kind {
		case kindNames[kindSend]:
			role = "to"
		case kindNames[kindRecv]:
			role = "from"
		}
		words = append(words, fmt.Sprintf("%s %d", role, c.Root))
	}
	return fmt.Sprintf("%s(%s)", c.Kind, strings.Join(words, ", "))
}
