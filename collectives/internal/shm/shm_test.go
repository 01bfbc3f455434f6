package shm

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/progress/waker"
)

// pair returns a region, and a second mapping of it such as a peer would have.
func pair(t *testing.T, arena int) (*Region, *Peer, *waker.Waker) {
	waker, err := waker.New()
	require.NoError(t, err)
	region, err := Create(Layout{Rings: 2, Staging: 1024, Arena: arena}, waker)
	require.NoError(t, err)
	peer, err := Attach(region.Locator())
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, region.Close())
		require.True(t, peer.Closed())
		require.NoError(t, peer.Close())
		require.NoError(t, waker.Close())
	})
	return region, peer, waker
}

func TestRingWrapsAndFills(t *testing.T) {
	region, peer, _ := pair(t, 0)
	w, r := peer.Writer(1), region.Reader(1)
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

func TestPeerWakesOnceWhenArmed(t *testing.T) {
	region, peer, waker := pair(t, 0)
	peer.Notify()
	require.False(t, waker.Sleep(time.Millisecond))
	region.Arm()
	peer.Notify()
	require.True(t, waker.Sleep(time.Minute))
	peer.Notify()
	require.False(t, waker.Sleep(time.Millisecond))
}

func TestLoanEndsOnce(t *testing.T) {
	region, peer, _ := pair(t, 0)
	loan, _ := region.Lend()
	require.True(t, peer.Settle(loan))
	require.False(t, region.Reclaim(loan))

	loan, _ = region.Lend()
	require.True(t, region.Reclaim(loan))
	for range loanSlots {
		_, ok := region.Lend()
		require.True(t, ok)
	}
	require.False(t, peer.Settle(loan), "the slot holds another loan now")
	_, ok := region.Lend()
	require.False(t, ok)
}

func TestStagingFillsAndEmpties(t *testing.T) {
	region, peer, _ := pair(t, 0)
	data := bytes.Repeat([]byte{9}, 600)
	for range 3 {
		staged := region.Stage(data)
		require.Equal(t, data, peer.View(region.Offset(staged), len(data)))
		require.Nil(t, region.Stage(data))
		region.Unstage(staged)
	}
}

func TestArenaReusesAndZeroes(t *testing.T) {
	region, peer, _ := pair(t, 3*pageSize)
	var thirds [3][]byte
	for i := range thirds {
		thirds[i] = region.Alloc(pageSize - 1)
		thirds[i][5] = 7
		require.EqualValues(t, 7, peer.View(region.Offset(thirds[i]), 6)[5])
	}
	require.Nil(t, region.Alloc(1))
	require.Nil(t, peer.View(region.Offset(thirds[2]), pageSize+1))
	require.Error(t, region.Free(thirds[0][1:]))
	for _, i := range []int{0, 2, 1} {
		require.NoError(t, region.Free(thirds[i]))
	}
	require.ErrorContains(t, region.Free(thirds[0]), "freed already")

	whole := region.Alloc(3 * pageSize)
	require.Equal(t, 3*pageSize, bytes.Count(whole, []byte{0}))
	require.NoError(t, region.Free(whole))
}

func TestAttachChecksWhatItOpens(t *testing.T) {
	region, _, _ := pair(t, 0)
	other, err := os.Create(t.TempDir() + "/other")
	require.NoError(t, err)
	defer other.Close()
	locator := region.Locator()
	locator.File = int(other.Fd())
	_, err = Attach(locator)
	require.ErrorContains(t, err, "and not /memfd:millrace-")
}

func TestAddressSpaceFollowsUse(t *testing.T) {
	region, peer, _ := pair(t, 1<<40)
	small := region.Alloc(100)
	small[99] = 7
	require.Len(t, region.arenaWindow.mapped()[0], minWindow)
	require.Empty(t, peer.arenaWindow.mapped())

	large := region.Alloc(3 * minWindow)
	large[len(large)-1] = 8
	require.Len(t, region.arenaWindow.mapped()[0], 4*minWindow)
	for _, b := range [][]byte{small, large} {
		copied := make([]byte, len(b))
		require.NoError(t, peer.ReadAt(copied, region.Offset(b)))
		require.Equal(t, b, copied)
		require.Equal(t, b, peer.View(region.Offset(b), len(b)))
		require.NoError(t, region.Free(b))
	}
}
