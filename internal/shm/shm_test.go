package shm

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// pair returns a segment, and a second mapping of it such as a peer would have.
func pair(t *testing.T, arena int) (*Segment, *Peer, *Bell) {
	bell, err := NewBell()
	require.NoError(t, err)
	segment, err := Create(Layout{Rings: 2, Staging: 1024, Arena: arena}, bell)
	require.NoError(t, err)
	peer, err := Attach(segment.Card())
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, segment.Close())
		require.True(t, peer.Closed())
		require.NoError(t, peer.Close())
		require.NoError(t, bell.Close())
	})
	return segment, peer, bell
}

func TestRingWrapsAndFills(t *testing.T) {
	segment, peer, _ := pair(t, 0)
	w, r := peer.Writer(1), segment.Reader(1)
	require.Nil(t, w.Reserve(w.MaxRecord()+1))
	random := rand.New(rand.NewPCG(1, 1))
	var want [][]byte
	var message []byte
	for lap := range 200 {
		for {
			part := bytes.Repeat([]byte{byte(1 + lap)}, 1+random.IntN(w.MaxRecord())>>random.IntN(12))
			record := w.Reserve(len(part))
			if record == nil {
				break
			}
			last := random.IntN(4) > 0
			w.Commit(copy(record, part), last)
			if message = append(message, part...); last {
				want, message = append(want, message), nil
			}
		}
		require.True(t, r.Drain(func(got []byte) {
			require.True(t, bytes.Equal(want[0], got))
			want = want[1:]
		}))
		require.Empty(t, want)
		require.False(t, r.Drain(nil))
	}
}

func TestBellRingsOnceWhenArmed(t *testing.T) {
	segment, peer, bell := pair(t, 0)
	peer.Notify()
	require.False(t, bell.Wait(time.Millisecond))
	segment.Arm()
	peer.Notify()
	require.True(t, bell.Wait(time.Minute))
	peer.Notify()
	require.False(t, bell.Wait(time.Millisecond))
}

func TestLoanEndsOnce(t *testing.T) {
	segment, peer, _ := pair(t, 0)
	slot, _ := segment.Lend(1)
	require.True(t, peer.Settle(slot, 1))
	require.False(t, segment.Reclaim(slot))

	slot, _ = segment.Lend(2)
	require.True(t, segment.Reclaim(slot))
	for id := range uint64(loanSlots) {
		_, ok := segment.Lend(3 + id)
		require.True(t, ok)
	}
	require.False(t, peer.Settle(slot, 2), "the slot holds another loan now")
	_, ok := segment.Lend(1 << 40)
	require.False(t, ok)
}

func TestStagingFillsAndEmpties(t *testing.T) {
	segment, peer, _ := pair(t, 0)
	data := bytes.Repeat([]byte{9}, 600)
	for range 3 {
		staged := segment.Stage(data)
		require.Equal(t, data, peer.View(Address(staged), len(data)))
		require.Nil(t, segment.Stage(data))
		segment.Unstage(staged)
	}
}

func TestArenaReusesAndZeroes(t *testing.T) {
	segment, peer, _ := pair(t, 3*pageSize)
	var thirds [3][]byte
	for i := range thirds {
		thirds[i] = segment.Alloc(pageSize - 1)
		thirds[i][5] = 7
		require.EqualValues(t, 7, peer.View(Address(thirds[i]), 6)[5])
	}
	require.Nil(t, segment.Alloc(1))
	require.Nil(t, peer.View(Address(thirds[2]), pageSize+1))
	require.Error(t, segment.Free(thirds[0][1:]))
	for _, i := range []int{0, 2, 1} {
		require.NoError(t, segment.Free(thirds[i]))
	}
	require.ErrorContains(t, segment.Free(thirds[0]), "freed already")

	whole := segment.Alloc(3 * pageSize)
	require.Equal(t, 3*pageSize, bytes.Count(whole, []byte{0}))
	require.NoError(t, segment.Free(whole))
}

func TestAttachChecksWhatItOpens(t *testing.T) {
	segment, _, _ := pair(t, 0)
	other, err := os.Create(t.TempDir() + "/other")
	require.NoError(t, err)
	defer other.Close()
	card := segment.Card()
	card.File = int(other.Fd())
	_, err = Attach(card)
	require.ErrorContains(t, err, "and not /memfd:millrace-")
}
