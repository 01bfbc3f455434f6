// Package ranks is what the ranks of a group do together, over the data channel: they
// decide things, watch each other for signs of life, and hand rows from GPU to GPU.
package ranks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
)

// Decide calls decide on rank 0, with the facts of all ranks, and returns its answer or
// its error on every rank. Were the facts all-gathered instead, each of n ranks would
// decode n messages.
func Decide[Fact, Answer any](ctx context.Context, key collectives.Key, mine Fact, decide func(all []Fact) (Answer, error)) (Answer, error) {
	var decision struct {
		Answer  Answer
		Refusal string
	}
	all, err := collectives.GatherValues(ctx, key, 0, mine)
	if err != nil {
		return decision.Answer, err
	}
	if all != nil {
		if answer, err := decide(all); err != nil {
			decision.Refusal = err.Error()
		} else {
			decision.Answer = answer
		}
	}
	decision, err = collectives.BroadcastValue(ctx, key, 0, decision)
	if err == nil && decision.Refusal != "" {
		err = errors.New(decision.Refusal)
	}
	return decision.Answer, err
}

// AllGather is [collectives.AllGatherValues], but each rank decodes one message and not one for each rank.
func AllGather[V any](ctx context.Context, key collectives.Key, mine V) ([]V, error) {
	return Decide(ctx, key, mine, func(all []V) ([]V, error) { return all, nil })
}

// FirstReason gives every rank the reason of the lowest rank that has one, or else the empty string.
func FirstReason(ctx context.Context, key collectives.Key, mine string) (string, error) {
	return Decide(ctx, key, mine, func(all []string) (string, error) { return cmp.Or(all...), nil })
}

// A Setting is something that all ranks must have in common.
type Setting struct{ Name, Value string }

// Same returns the setting with a name and a value.
func Same[V bool | int | string | time.Duration](name string, value V) Setting {
	return Setting{name, fmt.Sprint(value)}
}

// Agree waits for all ranks, and returns the same error on each if their settings differ.
// Each layer passes only what the layers below it can't see.
func Agree(ctx context.Context, group *collectives.Group, settings ...Setting) error {
	_, err := Decide(ctx, group.Key("millrace settings"), settings, func(all [][]Setting) (bool, error) { return true, compare(all) })
	return err
}

func compare(all [][]Setting) error {
	for rank, theirs := range all {
		for i, want := range all[0] {
			if i >= len(theirs) || theirs[i].Name != want.Name {
				return fmt.Errorf("ranks 0 and %d run different builds of Millrace", rank)
			}
			if theirs[i] != want {
				return fmt.Errorf("ranks must agree on %s, but rank 0 has %s and rank %d has %s", want.Name, want.Value, rank, theirs[i].Value)
			}
		}
	}
	return nil
}
