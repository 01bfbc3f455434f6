// Package sample has one of each fault that a sweep must find.
package sample

import (
	"iter"
	"maps"
)

type Sizer interface{ Size() int }

type Box struct{ Items *[]int }

func (b *Box) Size() int { return len(*b.Items) }

type Options struct {
	Parts int
	Name  string
}

func (Options) Safe() {}

type Unlisted struct{}

func (Unlisted) Method() {}

func Divide[T any](options Options, total int) int { return total / options.Parts }

func Measure(s Sizer) int {
	if s == nil {
		return 0
	}
	return s.Size()
}

func Apply(options ...func()) {
	for _, option := range options {
		option()
	}
}

func Lazy(m *map[int]int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) { maps.All(*m)(yield) }
}

func Wait(ready chan int) { <-ready }

func Forgotten() {}

func Excused(p *int) int { return *p }
