package millrace

import (
	"cmp"
	"context"
	"errors"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/ranks"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// join does what every rank does before its stage starts: it starts
// the watchdog, and opens the rank's device.
//
// leave undoes that. It takes the pipeline's failure, if any, and returns it in
// preference to an error from closing the device, which would only be its consequence.
func join[T sparse.Float](ctx context.Context, group *collectives.Group, network sparse.Network, options Options[T]) (device stage.Device[T], leave func(failure error) error, err error) {
	if group.Size() < 1 {
		return nil, nil, errors.New("the group must come from collectives.Open or collectives.Run")
	}
	stopWatching := func() {}
	err = checkArguments(ctx, network, options)
	// Ranks that Open starts share their arguments, and can't stop one at a time.
	if err == nil && options.Group != nil && group.Size() > 1 {
		// Agreeing waits for all ranks, so one that comes late is not taken for dead.
		if err = ranks.Agree(ctx, group, ranks.Same("RankTimeout", options.RankTimeout)); err == nil {
			// The watchdog outlasts ctx, whose end fails the group if the pipeline is still open.
			stopWatching = ranks.Watchdog{Group: group, Timeout: options.RankTimeout, SetBy: "Options.RankTimeout"}.Start(context.WithoutCancel(ctx))
		}
	}
	if err == nil {
		device, err = openDevice(ctx, group, options)
	}
	if err != nil {
		group.Fail(err)
		stopWatching()
		return nil, nil, err
	}
	return device, func(failure error) error {
		defer stopWatching()
		return cmp.Or(failure, device.Close())
	}, nil
}
