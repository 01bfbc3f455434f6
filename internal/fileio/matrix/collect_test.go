package matrix

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/sparse"
)

// Enough entries for several workers, in no order, with repeats and zeros.
func TestCollectorAndSpillSumAsADenseMatrixDoes(t *testing.T) {
	const rows, cols = 700, 300
	scratch := &Scratch{Folder: t.TempDir(), Keep: 170_000} // so several runs are written at once
	defer scratch.Close()
	inMemory := new(Collector[float32])
	spilled := &Spill[float32]{Scratch: scratch, runLength: 50_000}
	defer spilled.Discard()

	want, rng := make([]float32, rows*cols), rand.New(rand.NewPCG(1, 1))
	for range 30 {
		chunk := &Chunk[float32]{Additive: true}
		for range entriesPerWorker / 14 {
			row, col, value := 5+rng.Int32N(rows-10), rng.Int32N(cols), float32(rng.IntN(5)-2)
			chunk.Append(row, col, value)
			want[row*cols+col] += value
		}
		require.NoError(t, inMemory.Add(chunk))
		require.NoError(t, spilled.Add(t.Context(), chunk))
	}
	slice, err := spilled.Finish(t.Context(), rows)
	require.NoError(t, err)

	all, err := inMemory.Compress(0, rows)
	require.NoError(t, err)
	all.Width = cols
	require.NoError(t, all.Validate())
	require.NotContains(t, all.Value, float32(0))
	got := make([]float32, rows*cols)
	for i := range rows {
		index, value := all.Row(i)
		for k, j := range index {
			got[i*cols+int(j)] = value[k]
		}
	}
	require.Equal(t, want, got)

	for _, r := range [][2]int{{0, 3}, {0, 40}, {333, 334}, {650, rows}} {
		part, err := slice(r[0], r[1])
		require.NoError(t, err)
		require.Equal(t, all.Index[all.Start[r[0]]:all.Start[r[1]]], part.Index)
		require.Equal(t, all.Value[all.Start[r[0]]:all.Start[r[1]]], part.Value)
	}
}

// spillOf sorts entries that come in chunks of a few, each entry on a line of its own.
func spillOf(t *testing.T, s *Spill[float64], lists int, places [][2]int32) (func(first, end int) (*sparse.Batch[float64], error), error) {
	t.Cleanup(s.Scratch.Close)
	defer s.Discard()
	line := 1
	for some := range slices.Chunk(places, 3) {
		chunk := new(Chunk[float64])
		chunk.Mark(line)
		for _, at := range some {
			chunk.Append(at[0], at[1], float64(at[0]+at[1]+1))
		}
		if err := s.Add(t.Context(), chunk); err != nil {
			return nil, err
		}
		line += len(some)
	}
	return s.Finish(t.Context(), lists)
}

func TestSpillGivesAnyRangeWhateverTheOrderAndTheRuns(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for trial := range 60 {
		lists, width := 1+random.IntN(1<<random.IntN(18)), 1+random.IntN(40)
		var places [][2]int32
		for range random.IntN(3000) {
			places = append(places, [2]int32{random.Int32N(int32(lists)), random.Int32N(int32(width))})
		}
		slices.SortFunc(places, func(a, b [2]int32) int { return slices.Compare(a[:], b[:]) })
		want := slices.Clone(slices.Compact(places))
		if places = slices.Clone(want); trial%3 > 0 {
			random.Shuffle(len(places), reflect.Swapper(places))
		}
		lists += random.IntN(5)
		s := &Spill[float64]{Scratch: &Scratch{Folder: t.TempDir()}, runLength: 1 << random.IntN(10)}
		slice, err := spillOf(t, s, lists, places)
		require.NoError(t, err)

		got := [][2]int32{}
		for first := 0; first < lists; {
			end := first + random.IntN(lists-first+1)
			b, err := slice(first, end)
			require.NoError(t, err)
			for i := range end - first {
				index, value := b.Row(i)
				for k, j := range index {
					require.Equal(t, float64(first+i+int(j)+1), value[k])
					got = append(got, [2]int32{int32(first + i), j})
				}
			}
			first = end
		}
		require.True(t, slices.Equal(want, got), "trial %d", trial)
	}
}

func TestSpillNamesBothLinesOfARepeatAcrossRuns(t *testing.T) {
	spread := [][2]int32{{9, 9}, {0, 2}, {1, 1}, {2, 2}, {3, 3}, {4, 4}, {5, 5}, {0, 2}}
	overfull := [][2]int32{{0, 1}, {0, 2}, {0, 0}, {0, 2}}
	for line, places := range map[int][][2]int32{8: spread, 4: overfull} {
		_, err := spillOf(t, &Spill[float64]{Collector: Collector[float64]{Base: 1}, Scratch: new(Scratch), runLength: 1}, 10, places)
		require.ErrorContains(t, err, fmt.Sprintf("line %d: row 1, column 3 is repeated from line 2", line))
	}
}

func TestSpillWithNoScratchFileStaysInMemory(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	var warnings []error
	s := &Spill[float64]{Scratch: new(Scratch), runLength: 1, Warn: func(err error) { warnings = append(warnings, err) }}
	slice, err := spillOf(t, s, 4, [][2]int32{{3, 0}, {2, 1}, {1, 2}, {0, 3}})
	require.NoError(t, err)
	b, err := slice(0, 4)
	require.NoError(t, err)
	require.Equal(t, []int32{3, 2, 1, 0}, b.Index)
	require.Len(t, warnings, 1)
	require.ErrorContains(t, warnings[0], "TMPDIR")
}
