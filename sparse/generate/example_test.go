package generate_test

import (
	"context"
	"fmt"
	"log"

	"github.com/millrace-hpc/millrace/sparse/generate"
)

// Only the layers that are asked for are made, so the largest network is cheap to open.
func ExampleRadixNet() {
	network, err := generate.RadixNet(65536, 1920)
	if err != nil {
		log.Fatal(err)
	}
	for l, err := range network.Layers(context.Background(), 0, 1) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(l.Edges(), "edges, bias", l.BiasAt(0))
	}
	// Output: 2097152 edges, bias -0.45
}
