package pipeline

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

func collect(outputs iter.Seq2[*sparse.Output[float32], error]) (whole *sparse.Output[float32], _ error) {
	for out, err := range outputs {
		if err != nil {
			return nil, err
		}
		whole = join(whole, out)
	}
	return whole, nil
}

func TestCopiesReadAndFinishTheirOwnRows(t *testing.T) {
	const rows, width = 500, 64
	network, inputs := randomNetwork(t, width, 4, -0.4), randomInputs[float32](t, rows, width)
	want, _ := rig[float32]{ranks: 1, network: network}.infer(t, inputs)
	require.True(t, len(want.Live) > 0 && len(want.Live) < rows, "%d rows live", len(want.Live))
	var greatest []float32
	for row := range slices.Chunk(want.Values, width) {
		greatest = append(greatest, slices.Max(row))
	}

	for _, shape := range [][2]int{{1, 1}, {3, 1}, {3, 3}, {5, 2}} {
		ranks, stages := shape[0], shape[1]
		read, finished, stored := make([]atomic.Int64, ranks), make([]int, ranks), make([][]float32, rows)
		r := rig[float32]{ranks: ranks, network: network, options: Options[float32]{Stages: stages, Batch: 7}}
		r.tamper = func(rank int, mine *rig[float32], d stage.Device[float32]) stage.Device[float32] {
			mine.options.Local = &Local[float32]{Inputs: counted{inputs, &read[rank]}, Finish: func(out *sparse.Output[float32]) error {
				var left []float32
				for i := range out.Rows {
					if stored[out.First+i] = slices.Clone(out.Row(i)); out.Row(i) != nil {
						left = append(left, slices.Max(out.Row(i)))
					}
				}
				out.Width, out.Values, finished[rank] = 1, left, finished[rank]+out.Rows
				return nil
			}}
			return d
		}
		r.run(t, func(ctx context.Context, p *Pipeline[float32]) {
			small := &sparse.Output[float32]{Rows: rows, Width: 1, Live: want.Live, Values: greatest}
			out, err := collect(p.Deal(ctx, 0))
			require.NoError(t, err)
			require.Equal(t, small, out)
			for i, row := range stored {
				require.Equal(t, want.Row(i), row)
			}
			for _, s := range p.Report().Stages {
				if s.First > 0 {
					require.Zero(t, read[s.Rank].Load())
					continue
				}
				require.Positive(t, s.Rows)
				require.EqualValues(t, s.Rows, read[s.Rank].Load())
				require.Equal(t, s.Rows, finished[s.Rank+stages-1])
			}

			clear(stored)
			out, err = collect(p.Deal(ctx, rows-10))
			require.NoError(t, err)
			require.Equal(t, []int{rows - 10, 10}, []int{out.First, out.Rows})
			for i := rows - 10; i < rows; i++ {
				require.Equal(t, want.Row(i), stored[i])
			}
			_, err = collect(p.Deal(ctx, rows+1))
			require.ErrorContains(t, err, "no row 501 to deal from")

			out, err = p.Infer(ctx, inputs)
			require.NoError(t, err)
			require.Equal(t, small, out, "rows from rank 0 are finished in the same way")
		})
	}
}

func TestBadLocalsFailThePipeline(t *testing.T) {
	inputs := column(4, slices.Repeat([]float32{1}, 50)...)
	finish := func(f func(*sparse.Output[float32]) error) Local[float32] { return Local[float32]{inputs, f} }
	outside := column(4, slices.Repeat([]float32{1}, 50)...)
	outside.Index = slices.Repeat([]int32{4}, 50)
	for want, local := range map[string]Local[float32]{
		"which every rank must give": {},
		"the inputs here have 1":     {Inputs: column(4, 1)},
		"the inputs have 5 neurons":  {Inputs: column(5, 1)},
		"index 4 is outside 0..3":    {Inputs: outside},
		"the disk is full":           finish(func(*sparse.Output[float32]) error { return errors.New("the disk is full") }),
		"panic: no results today":    finish(func(*sparse.Output[float32]) error { panic("no results today") }),
		"left 3 values for 1 live":   finish(func(out *sparse.Output[float32]) error { out.Values = out.Values[:3]; return nil }),
	} {
		r := rig[float32]{ranks: 2, network: sparse.Stack{diagonal(4, 1, 0)}, options: Options[float32]{Batch: 1, Local: &Local[float32]{Inputs: inputs}}}
		r.tamper = func(rank int, mine *rig[float32], d stage.Device[float32]) stage.Device[float32] {
			if rank == 1 {
				mine.options.Local = &local
			}
			return d
		}
		require.ErrorContains(t, r.try(t, func(ctx context.Context, p *Pipeline[float32]) {
			_, err := collect(p.Deal(ctx, 0))
			require.ErrorContains(t, err, want)
		}), want)
	}

	rig[float32]{ranks: 2, network: sparse.Stack{diagonal(4, 1, 0)}}.run(t, func(ctx context.Context, p *Pipeline[float32]) {
		_, err := collect(p.Deal(ctx, 0))
		require.ErrorIs(t, err, errNoLocalInputs)
	})
}
