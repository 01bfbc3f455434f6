package collectives

import (
	"encoding/binary"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// Collectives of uneven lengths open with a record for each part: its size, and
// then its bytes if it is small enough to ride along.

const wordSize = 8

func appendWord(b []byte, n int) []byte { return binary.LittleEndian.AppendUint64(b, uint64(n)) }

func word(b []byte) int { return int(binary.LittleEndian.Uint64(b)) }

type record struct {
	size  int
	bytes []byte // empty unless the part rode along
}

// pending returns the bytes that are still to be sent.
func (r record) pending() int { return r.size - len(r.bytes) }

// rides reports whether one of a group's parts goes with the opening.
func (c *call) rides(size int) bool { return size*c.key.group.size <= c.ch.small }

// openRecords opens with this rank's parts, and returns all ranks' in order.
// Together they must bring one part for each rank.
func (c *call) openRecords(parts ...[]byte) ([]record, error) {
	var state []byte
	for _, part := range parts {
		if state = appendWord(state, len(part)); c.rides(len(part)) {
			state = append(state, part...)
		}
	}
	state, err := c.open(state, nil)
	if err != nil {
		return nil, err
	}
	records := make([]record, c.key.group.size)
	for i := range records {
		r := &records[i]
		if r.size, state = word(state), state[wordSize:]; c.rides(r.size) {
			r.bytes, state = state[:r.size], state[r.size:]
		}
	}
	return records, nil
}

// checkParts checks that there is one part for each rank.
func (k Key) checkParts(parts int) error {
	if parts != k.size() {
		return fmt.Errorf("there are %d parts for %d ranks", parts, k.size())
	}
	return nil
}

func partBytes[T Number](parts [][]T) [][]byte {
	bytes := make([][]byte, len(parts))
	for i, part := range parts {
		bytes[i] = raw.Bytes(part)
	}
	return bytes
}
