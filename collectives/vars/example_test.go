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

// Two ranks share a table of six rows: one has the even ids, and the other the odd ones.
func ExampleLookup() {
	const shards = 2
	err := collectives.Run(context.Background(), shards, func(ctx context.Context, all *collectives.Group) error {
		server, err := vars.NewServer(all, "parameters")
		if err != nil {
			return err
		}
		share := vars.Rows[float32]{Height: 6}
		for id := all.Rank(); id < share.Height; id += shards {
			share.IDs, share.Values = append(share.IDs, id), append(share.Values, float32(id), float32(id)/10)
		}
		if _, err := vars.PublishRows(server, "embedding", share, 0); err != nil {
			return err
		}
		if all.Rank() == 0 {
			ownerOf := func(id int) int { return id % shards }
			rows, err := vars.Lookup[float32](ctx, vars.NewClient(all, "parameters"), ownerOf, "embedding", []int{5, 2, 5})
			if err != nil {
				return err
			}
			fmt.Println(rows.Row(0), rows.Row(1), rows.Row(2))
		}
		return errors.Join(collectives.Barrier(ctx, all.Key("done")), server.Shutdown(ctx))
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [5 0.5] [2 0.2] [5 0.5]
}
