package collectives

import (
	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
	"github.com/millrace-hpc/millrace/internal/element"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// Number is any type of number. A reduction takes these, and arrays of them.
type Number interface{ raw.Number }

const (
	kindBarrier = keyed.FirstCollective + iota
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
	kindBroadcastValue
	kindGatherValues
	kindAllGatherValues
)

var kindNames = [...]string{
	keyed.KindSend: "Send", keyed.KindRecv: "Recv",
	kindBarrier: "Barrier", "Broadcast", "BroadcastFromSource",
	"Reduce", "AllReduce", "ReduceScatter", "Scan",
	"Gather", "GatherV", "Scatter", "ScatterV",
	"AllGather", "AllGatherV", "AllToAll", "AllToAllV",
	"BroadcastValue", "GatherValues", "AllGatherValues",
}

// none stands for a rank or a length that a call doesn't have.
const none = keyed.None

// A signature is what the ranks of a collective must agree on. Its Element is an
// element.ID or keyed.Encoded, and its Op an Op.
type signature keyed.Signature

func signatureOf[T any](kind keyed.Kind, length int) signature {
	return signature{Kind: kind, Element: uint64(element.IDOf[T]()), Root: none, Length: length}
}

// check returns an error if the call's elements can't travel.
func (s signature) check() error {
	if s.Element == keyed.Encoded {
		return nil
	}
	return element.ID(s.Element).Check()
}

func (s signature) withOp(op Op) signature { s.Op = uint8(op); return s }

func (s signature) withRoot(root int) signature { s.Root = int32(root); return s }
