package collectives

import (
	"encoding/binary"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// In the collectives whose names end in V, each rank has a part of its own length.
// The handshake tells every rank the size of every part, and carries the short
// parts inline. Only the long ones are sent afterwards.

// A partInfo is what a handshake has said of one rank's part.
type partInfo struct {
	size   int
	inline []byte // the part itself if it is short, and otherwise empty
}

// remaining returns the bytes that are still to be sent: all of them, or none.
func (p partInfo) remaining() int { return p.size - len(p.inline) }

// announceParts is a handshake that announces the given parts, and returns what
// all ranks announced, in rank order. That must come to one part for each rank.
func (c call) announceParts(parts ...[]byte) ([]partInfo, error) {
	var own []byte
	for _, part := range parts {
		if own = appendInt(own, len(part)); c.eachFitsInline(len(part)) {
			own = append(own, part...)
		}
	}
	all, err := c.Handshake(own, nil)
	if err != nil {
		return nil, err
	}
	infos := make([]partInfo, c.size)
	for i := range infos {
		p := &infos[i]
		if p.size, all = readInt(all), all[intSize:]; c.eachFitsInline(p.size) {
			p.inline, all = all[:p.size], all[p.size:]
		}
	}
	return infos, nil
}

// allocateParts allocates the announced parts, and fills those that came inline.
// The rest are the blocks of long, in which an inline part has an empty block.
func allocateParts[T any](infos []partInfo) (parts [][]T, long blocks) {
	bounds := make([]int, len(infos)+1)
	for i, p := range infos {
		bounds[i+1] = bounds[i] + p.remaining()
	}
	unit := raw.Size[T]()
	memory := make([]T, bounds[len(infos)]/unit)
	parts = make([][]T, len(infos))
	for i, p := range infos {
		if lo, hi := bounds[i]/unit, bounds[i+1]/unit; lo < hi {
			parts[i] = memory[lo:hi:hi]
		} else {
			copy(allocate(&parts[i], p.size), p.inline)
		}
	}
	return parts, blocks{bytes: raw.Bytes(memory), n: len(infos), bounds: bounds}
}

// allocate makes *s a new slice of size bytes, and returns those.
func allocate[T any](s *[]T, size int) []byte {
	*s = make([]T, size/raw.Size[T]())
	return raw.Bytes(*s)
}

func partBytes[T any](parts [][]T) [][]byte {
	bytes := make([][]byte, len(parts))
	for i, part := range parts {
		bytes[i] = raw.Bytes(part)
	}
	return bytes
}

// intSize is the bytes that a size or a rank takes in a handshake.
const intSize = 8

func appendInt(b []byte, n int) []byte { return binary.LittleEndian.AppendUint64(b, uint64(n)) }

func readInt(b []byte) int { return int(binary.LittleEndian.Uint64(b)) }
