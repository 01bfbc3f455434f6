package pipeline

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/sparse"
)

func TestAnOverflowFailsOnlyItsOwnCall(t *testing.T) {
	grow, subtract := sparse.LayerOf(mat.NewDense(1, 2, []float64{1e30, 2e30})), sparse.LayerOf(mat.NewDense(2, 1, []float64{-1, 1}))
	for _, options := range []Options[float32]{{}, {CategoriesOnly: true}, {CategoriesOnly: true, Fold: true}, {Batch: 8}} {
		for _, ranks := range []int{1, 2} {
			t.Run(fmt.Sprint(ranks, options.CategoriesOnly, options.Fold, options.Batch), func(t *testing.T) {
				r := rig[float32]{ranks: ranks, network: sparse.Stack{grow, subtract}, options: options}
				r.run(t, func(ctx context.Context, p *Pipeline[float32]) {
					var calls errgroup.Group // at once, so that they share batches
					for call := range 40 {
						calls.Go(func() error {
							rows := &sparse.DenseBatch[float32]{Width: 1, Values: slices.Repeat([]float32{1}, 20)}
							if call%2 == 0 {
								_, err := p.Infer(ctx, rows)
								return err
							}
							rows.Values[call/2], rows.Values[19] = 1e20, 1e20
							_, err := p.Infer(ctx, rows)
							assert.Equal(t, OverflowError{Row: call / 2}, err)
							return nil
						})
					}
					require.NoError(t, calls.Wait())
				})
			})
		}
	}
}

func TestALargeShiftKeepsTheInputsDigits(t *testing.T) {
	const year = 2024
	twins := sparse.LayerOf(mat.NewDense(1, 2, []float64{1, 1})) // which folding would merge
	centred := sparse.LayerOf(mat.NewDense(2, 1, []float64{0.3e4, 0.1e4}))
	centred.Shift, centred.Linear = []float64{-year, -year - 1.0/1024}, true
	inputs := sparse.BatchOf[float32](mat.NewDense(3, 1, []float64{year, year + 1.0/2048, year - 1.0/4096}))
	for _, fold := range []bool{false, true} {
		out, _ := rig[float32]{ranks: 2, network: sparse.Stack{twins, centred}, options: Options[float32]{Fold: fold}}.infer(t, inputs)
		require.InDeltaSlice(t, []float32{-1e3 / 1024, 3e3/2048 - 1e3/2048, -3e3/4096 - 5e3/4096}, out.Values, 1e-6)
	}
}
