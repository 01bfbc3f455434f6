package keyed

import (
	"math"
	"time"
)

// A Kind says which function a call is.
type Kind uint8

// The protocol needn't tell one collective from another, so its user numbers them,
// from FirstCollective up.
const (
	KindSend Kind = iota
	KindRecv
	FirstCollective
)

// Collective reports whether every member of a group makes such a call.
func (k Kind) Collective() bool { return k >= FirstCollective }

const (
	// AnyRank is the source of a receive that matches every sender.
	AnyRank = -1
	// None stands for a root or a length that a call doesn't have.
	None = -1
)

// A Signature is the arguments of a call that other ranks' calls must fit. All
// ranks of a collective must have the same one.
type Signature struct {
	Kind    Kind
	Op      uint8  // which reduction it is
	Root    int32  // the root of a collective, or the other rank of a send or a receive
	Element uint64 // which type the elements have
	Length  int    // in elements; of a receive, the most that it takes
}

// Encoded is the Element of a call that moves one gob-encoded value. The call's Length then identifies the value's type.
const Encoded = math.MaxUint8

// takes reports whether a receive can take the message of a send.
func (s Signature) takes(send Signature) bool {
	if s.Element == Encoded {
		return send.Element == Encoded && send.Length == s.Length
	}
	return send.Element == s.Element && (s.Length == None || send.Length <= s.Length)
}

// A CallInfo describes one rank's call.
type CallInfo struct {
	Signature
	Group, Key string
	Role       string    `json:",omitempty"` // the name of its Role, if it has one
	Rank       int       // the caller, within Group
	Since      time.Time // when it began; set only by Pending
}
