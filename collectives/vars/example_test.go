package vars_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/collectives/vars"
)

const (
	owner, workers = 0, 2
	height, steps  = 5, 20
)

// own keeps a table of one value a row. At each step it publishes the table,
// and applies the sum of the workers' gradients.
func own(ctx context.Context, all *collectives.Group) (err error) {
	server, err := vars.NewServer(all, "parameters")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Shutdown(ctx)) }()

	table := make([]float32, height)
	for step := range steps {
		published, err := vars.Publish(server, fmt.Sprint("table/", step), table, workers)
		if err != nil {
			return err
		}
		gradient, err := vars.CollectRows[float32](ctx, server, "gradient", workers, collectives.Sum)
		if err != nil {
			return err
		}
		published.Withdraw() // whoever has pushed has fetched
		for i, id := range gradient.IDs {
			table[id] -= 0.5 * gradient.Row(i)[0]
		}
	}
	fmt.Printf("%.2f\n", table)
	return nil
}

// work pulls two rows of the table toward a target, and sends only those.
func work(ctx context.Context, all *collectives.Group) error {
	client := vars.NewClient(all, "parameters")
	ids, target := []int{all.Rank(), 4}, float32(10*all.Rank())
	for step := range steps {
		table, err := vars.Fetch[float32](ctx, client, owner, fmt.Sprint("table/", step))
		if err != nil {
			return err
		}
		gradient := vars.Rows[float32]{Height: height, IDs: ids}
		for _, id := range ids {
			gradient.Values = append(gradient.Values, table[id]-target)
		}
		if err := vars.PushRows(ctx, client, owner, "gradient", gradient); err != nil {
			return err
		}
	}
	return nil
}

// Two workers train one table. They share its last row, which settles between
// their targets.
func Example_sparseParameterServer() {
	err := collectives.Run(context.Background(), 1+workers, func(ctx context.Context, all *collectives.Group) error {
		if all.Rank() == owner {
			return own(ctx, all)
		}
		return work(ctx, all)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0.00 10.00 20.00 0.00 15.00]
}
