package millrace

import (
	"cmp"
	"context"
	"errors"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/exchange"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/internal/watchdog"
	"github.com/millrace-hpc/millrace/sparse"
)

// join does what every rank does before its stage starts: it checks that the ranks
// agree, starts the watchdog, and opens the rank's device. The context that it returns
// tells the pipeline where the ranks run.
//
// leave undoes that. It takes the pipeline's failure, if any, and returns it in
// preference to an error from closing the device, which would only be its consequence.
func join[T sparse.Float](ctx context.Context, group *collectives.Group, network sparse.Network, options Options[T]) (_ context.Context, device stage.Device[T], leave func(failure error) error, err error) {
	if group.Size() < 1 {
		return nil, nil, nil, errors.New("the group must come from collectives.Open or collectives.Run")
	}
	stopWatching := func() {}
	err = checkArguments(ctx, network, options)
	// Ranks that Open starts share their arguments, and can't stop one at a time.
	if err == nil && options.Group != nil && group.Size() > 1 {
		// Agreeing waits for all ranks, so one that comes late is not taken for dead.
		if err = agree(ctx, network, options); err == nil {
			stopWatching = watch(ctx, options)
		}
	}
	var all []inventory
	if err == nil {
		all, err = gatherInventories(ctx, group, cmp.Or(options.Device, Auto))
	}
	if err == nil {
		device, err = openDevice(ctx, group, all, options)
	}
	if err != nil {
		group.Fail(err)
		stopWatching()
		return nil, nil, nil, err
	}
	var sites []topology.Site
	if group.Rank() == 0 {
		sites = topology.SitesOf(all)
	}
	return topology.WithSites(ctx, sites), device, func(failure error) error {
		defer stopWatching()
		return cmp.Or(failure, device.Close())
	}, nil
}

func gatherInventories(ctx context.Context, group *collectives.Group, want Device) ([]inventory, error) {
	mine, err := takeInventory(want)
	if err != nil {
		return nil, err
	}
	return allGather(ctx, group.Key("millrace hardware"), mine)
}

// allGather is [collectives.AllGatherValues], but each rank decodes one message and not one for each rank.
func allGather[V any](ctx context.Context, key collectives.Key, mine V) ([]V, error) {
	return exchange.Decide(ctx, collectives.GatherValues, collectives.BroadcastValue, key, mine, func(all []V) ([]V, error) { return all, nil })
}

// agree checks what package pipeline can't. Each rank reads only some of the
// layers, so only a fingerprint shows that they were given different files.
func agree[T sparse.Float](ctx context.Context, network sparse.Network, options Options[T]) error {
	source := "one in memory"
	if files, ok := network.(interface{ Fingerprint() string }); ok {
		source = "files with fingerprint " + files.Fingerprint()
	}
	return exchange.Agree(ctx, collectives.GatherValues, collectives.BroadcastValue, options.Group.Key("millrace network"), []exchange.Setting{
		{Name: "the network", Value: source},
		{Name: "RankTimeout", Value: options.RankTimeout.String()},
	})
}

// watch outlasts ctx, whose end fails the group if the pipeline is still open.
func watch[T sparse.Float](ctx context.Context, options Options[T]) (stop func()) {
	return watchdog.Start(context.WithoutCancel(ctx), watchdog.Config[collectives.Key]{
		Group: options.Group, Send: collectives.Send[byte], Recv: collectives.Recv[byte], AnyRank: collectives.AnyRank,
		Timeout: options.RankTimeout, SetBy: "Options.RankTimeout",
	})
}
