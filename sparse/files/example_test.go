package files_test

import (
	"context"
	"fmt"
	"log"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// Read a pruned PyTorch model and a NumPy array, and run the reference on them.
func Example() {
	network, err := files.OpenNetwork("testdata/float32.safetensors", files.Options{Activation: files.ReLU})
	if err != nil {
		log.Panic(err)
	}
	defer network.Close()
	inputs, err := files.OpenInputs[float32]("testdata/inputs.npy", network.Width(), files.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer inputs.Close()

	batch, err := inputs.Slice(0, 1)
	if err != nil {
		log.Panic(err)
	}
	out, err := sparse.Reference(context.Background(), network, batch)
	if err != nil {
		log.Panic(err)
	}
	fmt.Printf("%d layers give %.2f\n", network.Len(), out.Row(0))
	// Output: 6 layers give [1.38 -2.94 -4.62 -0.77 -7.14 -0.17]
}
