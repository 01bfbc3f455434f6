package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/quote"
)

// stopLimit bounds a process's life after SIGTERM or SIGINT, even if it is stuck
// in a read or in MPI. It leaves mpi.Main the time to end the job more tidily.
const stopLimit = 6 * time.Second

// interruptible returns a context that SIGTERM or SIGINT ends, with the error
// that the command should end with as its cause.
func interruptible(ctx context.Context, checkpoint string) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	go exitOnPanic(func() {
		err := fmt.Errorf("stopped by %s", unix.SignalName((<-signals).(syscall.Signal)))
		if checkpoint != "" {
			err = resumable(fmt.Errorf("%w, with the finished rows in %s", err, quote.Name(checkpoint)))
		}
		cancel(err)
		time.Sleep(stopLimit)
		exit(err)
	})
	return ctx
}

func resumable(err error) error {
	return &exitError{fmt.Errorf("%w; run the same command again to resume", err), exitResume}
}

// drainOn returns a context that ends on rank 0 once any rank has had a signal.
func drainOn(ctx context.Context, signals <-chan os.Signal, group *collectives.Group) context.Context {
	drain, ask := context.WithCancel(context.WithoutCancel(ctx))
	go exitOnPanic(func() {
		if <-signals; group == nil {
			ask()
			return
		}
		// It fails only if the job is ending anyway.
		_ = collectives.Send(ctx, group.Key("drain"), 0, []byte{})
	})
	if group != nil && group.Rank() == 0 {
		go exitOnPanic(func() {
			if _, _, err := collectives.Recv[byte](ctx, group.Key("drain"), collectives.AnyRank); err == nil {
				ask()
			}
		})
	}
	return drain
}
