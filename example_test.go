package millrace_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

// A network from gonum matrices, on two ranks in this process.
func Example() {
	ctx := context.Background()
	hidden := sparse.LayerOf(mat.NewDense(2, 3, []float64{1, 0, -1, 0, 2, 1}))
	logits := sparse.LayerOf(mat.NewDense(3, 2, []float64{1, 0, 0, -1, 1, 1}))
	logits.Bias, logits.Linear = []float64{0.5, 0}, true

	p, err := millrace.Open(ctx, sparse.Stack{hidden, logits}, millrace.Options[float32]{Ranks: 2})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	out, err := p.Infer(ctx, sparse.BatchOf[float32](mat.NewDense(2, 2, []float64{1, 2, 0, 0})))
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(out.Row(0), out.Row(1))
	// Output: [2.5 -3] [0.5 0]
}

// A layer from CSR slices, fed for as long as batches come. Several are in
// flight at once, and their results keep their order.
func Example_stream() {
	ctx := context.Background()
	// The rows of a PyTorch weight, [out, in]: here the sum and the difference of two inputs.
	layer := &sparse.Layer{
		In: 2, Out: 2, Linear: true,
		Start: []int64{0, 2, 4}, Source: []int32{0, 1, 0, 1}, Weight: []float64{1, 1, 1, -1},
	}
	p, err := millrace.Open(ctx, sparse.Stack{layer}, millrace.Options[float64]{})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	batches := make(chan *sparse.Batch[float64])
	go func() {
		defer close(batches)
		for i := range 3 {
			batches <- &sparse.Batch[float64]{Width: 2, Start: []int64{0, 2}, Index: []int32{0, 1}, Value: []float64{10, float64(i)}}
		}
	}()
	for out, err := range p.Stream(ctx, batches) {
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Println(out.First, out.Row(0))
	}
	// Output:
	// 0 [10 10]
	// 1 [11 9]
	// 2 [12 8]
}

// Under mpirun, rank 0 opens the pipeline and the other ranks serve it.
func ExampleServe() {
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		group, err := collectives.Open(world)
		if err != nil {
			return err
		}
		defer group.Close()
		network, err := generate.RadixNet(1024, 120)
		if err != nil {
			return err
		}
		options := millrace.Options[float32]{Group: group, CategoriesOnly: true}
		if group.Rank() != 0 {
			return millrace.Serve(ctx, network, options)
		}

		if options.Sample, err = generate.Inputs[float32](10000, 1024, 1); err != nil {
			return err
		}
		p, err := millrace.Open(ctx, network, options)
		if err != nil {
			return err
		}
		defer p.Close()
		out, err := p.Infer(ctx, options.Sample)
		if err != nil {
			return err
		}
		fmt.Println(len(out.Live), "rows survive")
		return p.Close()
	})
}
