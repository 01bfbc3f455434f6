package mpi_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
)

// An atom has padding between its fields, within them and after them.
type atom struct {
	kind  int8
	mass  float64
	bonds [2]bond
	fixed bool
	_     [7]byte // as cgo writes it
}

type bond struct {
	length float32
	order  int16
}

func atoms(first, n int) (all []atom) {
	for _, i := range series(first, n) {
		bonds := [2]bond{{float32(i), int16(i % 7)}, {float32(-i), int16(i % 11)}}
		all = append(all, atom{kind: int8(i % 100), mass: float64(i) + 0.5, bonds: bonds, fixed: i%2 == 1})
	}
	return all
}

func requireAtoms(t *testing.T, got []atom, first, n int) {
	t.Helper()
	require.True(t, slices.Equal(atoms(first, n), got), "want %d from %d, but got %d: %v", n, first, len(got), got[:min(len(got), 3)])
}

// Ranks 0 and 2 are this test, and rank 1 is testdata/structs.c.
func TestStructsMatchC(t *testing.T) {
	const rankVariable = "MILLRACE_TEST_BESIDE_C"
	if setting := os.Getenv(rankVariable); setting != "" {
		if setting == "staged" {
			mpi.KeepRegistrationCaches()
		}
		world := must(mpi.Init())(t)
		structsInCollectives(t, world)
		structsAmongGoRanks(t, must(world.Split(0, 0))(t))
		if world.Rank() == 0 {
			structsEchoed(t.Context(), t, world)
		}
		require.NoError(t, mpi.Finalize())
		return
	}
	inGo := []string{must(os.Executable())(t), "-test.run=" + launch.Pattern(t)}
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		inC := filepath.Join(t.TempDir(), "structs")
		l.Compile(t, "-o", inC, "testdata/structs.c")
		first := slices.Concat([]string{rankVariable + "=direct"}, inGo)
		last := slices.Concat([]string{rankVariable + "=staged"}, inGo)
		for range 2 {
			args := slices.Concat(first, []string{":", "-n", "1", inC, ":", "-n", "1", "env"}, last)
			output, err := l.Command(within(t.Context(), t, 2*time.Minute), 1, "env", args...).CombinedOutput()
			require.NoError(t, err, "%s", output)
			require.Equal(t, 2, strings.Count(string(output), "PASS"), "%s", output)
			require.NotContains(t, string(output), "leaked")
			first, last = last, first
		}
	})
}

func structsInCollectives(t *testing.T, c *mpi.Comm) {
	me := c.Rank()
	want, locs := []mpi.Loc[float64]{{Value: 0.5}, {Value: 1.5, Index: 1}, {Value: 2.5, Index: 2}}, make([]mpi.Loc[float64], 3)
	require.NoError(t, mpi.Allgather(c, want[me:me+1], locs))
	require.Equal(t, want, locs)
	require.Equal(t, want, must(mpi.AllgatherValue(c, want[me]))(t))

	heavier := mpi.UserOp[atom]{Commutative: true, Func: func(a, b atom) atom {
		if a.mass > b.mass {
			return a
		}
		return b
	}}
	for _, n := range []int{2, 200, 20_000} {
		mine, part, all := atoms(me*n, n), atoms(me*n, n), make([]atom, 3*n)
		require.NoError(t, mpi.Bcast(c, part, 0))
		requireAtoms(t, part, 0, n)
		require.NoError(t, mpi.Allgatherv(c, mine, all, []int{n, n, n}))
		requireAtoms(t, all, 0, 3*n)
		require.NoError(t, mpi.Scatter(c, all, part, 2))
		requireAtoms(t, part, me*n, n)
		require.NoError(t, mpi.AllreduceFunc(c, mine, part, heavier))
		requireAtoms(t, part, 2*n, n)
		clear(all)
		if require.NoError(t, mpi.Gather(c, mine, all, 0)); me == 0 {
			requireAtoms(t, all, 0, 3*n)
		}
	}
}

// structsAmongGoRanks makes calls in which a C rank would fail on MPICH 4.0.
func structsAmongGoRanks(t *testing.T, c *mpi.Comm) {
	const n = 20_000
	me := c.Rank()
	all := atoms(2*n*me, 2*n)
	require.NoError(t, mpi.Alltoall(c, all, all))
	requireAtoms(t, all[:n], n*me, n)
	requireAtoms(t, all[n:], n*me+2*n, n)
	require.NoError(t, mpi.Alltoallv(c, all, []int{n, n}, all, []int{n, n}))
	requireAtoms(t, all, 2*n*me, 2*n)
	require.NoError(t, c.Free())
}

// structsEchoed receives, in every way, what C has checked and sent back.
func structsEchoed(ctx context.Context, t *testing.T, c *mpi.Comm) {
	const peer, echo, stop = 1, 0, 1
	receives := map[string]func(buf []atom) (mpi.Status, error){
		"Recv":  func(buf []atom) (mpi.Status, error) { return mpi.Recv(ctx, c, buf, peer, echo) },
		"Irecv": func(buf []atom) (mpi.Status, error) { return must(mpi.Irecv(c, buf, peer, echo))(t).Wait(ctx) },
		"RecvInit": func(buf []atom) (mpi.Status, error) {
			r := must(mpi.RecvInit(c, buf, peer, echo))(t)
			defer func() { require.NoError(t, r.Free()) }()
			require.NoError(t, r.Start())
			return r.Wait(ctx)
		},
		"RecvView": func(buf []atom) (mpi.Status, error) {
			spread := make([]atom, 2*len(buf))
			status, err := mpi.RecvView(ctx, c, spread, mpi.Strided(1, len(buf), 1, 2), peer, echo)
			for i := range buf {
				require.Zero(t, spread[2*i].mass)
				buf[i] = spread[2*i+1]
			}
			return status, err
		},
		"Mrecv": func(buf []atom) (mpi.Status, error) {
			m := must(c.Mprobe(ctx, peer, echo))(t)
			status, err := mpi.Mrecv(m, buf)
			if err != nil {
				must(mpi.Mrecv(m, make([]atom, len(buf)+1)))(t)
			}
			return status, err
		},
	}
	for _, n := range []int{3, 20_000} {
		for name, receive := range receives {
			for _, room := range []int{n, n + 2, n - 1} {
				require.NoError(t, mpi.Send(c, atoms(0, n), peer, echo))
				buf := make([]atom, room)
				if status, err := receive(buf); room < n {
					require.ErrorIs(t, err, mpi.ErrTruncate, name)
				} else {
					require.NoError(t, err, name)
					requireAtoms(t, buf[:status.Count], 0, n)
				}
			}
		}
		var spread []atom
		for _, a := range atoms(0, n) {
			spread = append(spread, a, atom{})
		}
		require.NoError(t, mpi.SendView(c, spread, mpi.Strided(0, n, 1, 2), peer, echo))
		got, _, err := mpi.RecvAlloc[atom](ctx, c, peer, echo)
		require.NoError(t, err)
		requireAtoms(t, got, 0, n)
	}
	require.NoError(t, mpi.SendValue(c, [2]atom(atoms(0, 2)), peer, echo))
	pair, _, err := mpi.RecvValue[[2]atom](ctx, c, peer, echo)
	require.NoError(t, err)
	requireAtoms(t, pair[:], 0, 2)
	require.NoError(t, mpi.Send(c, []atom{}, peer, stop))
}
