package ordered

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestResultsComeInOrderAndStopAtTheFirstError(t *testing.T) {
	secondDone := make(chan struct{})
	var got []int
	var failures []error
	for i, err := range Range(t.Context(), 0, 100, func(_ context.Context, i int) (int, error) {
		switch {
		case i == 0:
			<-secondDone
		case i == 1:
			close(secondDone)
		case i >= 3:
			return i, errors.New("failed")
		}
		return i, nil
	}) {
		got, failures = append(got, i), append(failures, err)
	}
	require.Equal(t, []int{0, 1, 2, 3}, got)
	require.Equal(t, []error{nil, nil, nil, errors.New("failed")}, failures)
}

func TestCancellingStopsTheJobs(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var started atomic.Int64
	var last error
	for _, last = range Range(ctx, 0, 1000, func(_ context.Context, i int) (int, error) { started.Add(1); return i, nil }) {
		cancel()
	}
	require.ErrorIs(t, last, context.Canceled)
	require.LessOrEqual(t, started.Load(), int64(maxAhead+1))
}

func TestAPanicEndsTheRunWithItsStack(t *testing.T) {
	var failures []error
	for _, err := range Range(t.Context(), 0, 10, func(context.Context, int) (int, error) { panic("planted") }) {
		failures = append(failures, err)
	}
	require.Len(t, failures, 1)
	require.Regexp(t, `(?s)panic: planted.*ordered_test\.go`, failures[0].Error())
}

func TestAJobThatLowersTheLimitWaitsForThoseBeforeIt(t *testing.T) {
	for _, stopAt := range []int64{1, 2, 50} {
		var limit, consumed atomic.Int64
		limit.Store(maxAhead)
		lowered := make(chan struct{})
		most := func() int { return int(limit.Load()) }
		for before, err := range RangeWithin(t.Context(), most, 0, 50, func(_ context.Context, i int, awaitTurn func() error) (int64, error) {
			if i == 0 {
				<-lowered
			} else if limit.Swap(1) > 1 {
				close(lowered)
			}
			err := awaitTurn()
			return consumed.Load(), err
		}) {
			require.NoError(t, err)
			require.Equal(t, consumed.Load(), before)
			if consumed.Add(1) == stopAt {
				break
			}
		}
		require.Equal(t, stopAt, consumed.Load())
	}
}
