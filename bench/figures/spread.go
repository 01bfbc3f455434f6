package main

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"
)

// A sample is one figure from each round, in the rounds' order.
type sample []float64

func (s sample) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s sample) String() string { return figure(s.median()) }

func (s sample) each(f func(float64) float64) sample {
	mapped := make(sample, len(s))
	for i, x := range s {
		mapped[i] = f(x)
	}
	return mapped
}

func (s sample) times(factor float64) sample {
	return s.each(func(x float64) float64 { return factor * x })
}

// chance is how often the median of endless rounds may lie beyond each end of a spread.
const chance = 0.05

// spread returns the least and the greatest figure, after leaving out as many at each end as
// chance allows. This is the interval of the sign test, which assumes nothing about the noise.
// With too few rounds even the whole range is not that sure.
func (s sample) spread() (low, high float64, sure bool) {
	sorted, below := slices.Sorted(slices.Values(s)), distuv.Binomial{N: float64(len(s)), P: 0.5}
	out := 0
	for below.CDF(float64(out+1)) <= chance {
		out++
	}
	return sorted[out], sorted[len(s)-1-out], below.CDF(0) <= chance
}

// share writes a sample of fractions as a percentage, with its spread.
func (s sample) share() string {
	low, high, _ := s.spread()
	return fmt.Sprintf("%s%% (%s–%s)", rounded(100*s.median(), 2), rounded(100*low, 2), rounded(100*high, 2))
}

// A ratio is one time over another, from each round in which both were taken. Every
// comparison on the page is one, so that none is printed without its spread.
type ratio sample

func ratioOf(a, b sample) ratio {
	r := make(ratio, min(len(a), len(b)))
	for i := range r {
		r[i] = a[i] / b[i]
	}
	return r
}

func (r ratio) inverse() ratio {
	return ratio(sample(r).each(func(x float64) float64 { return 1 / x }))
}

const (
	// swing is how much a time can differ between launches. A ratio from a few rounds must be beyond it.
	swing = 2
	// alike is the factor within which times that show no winner are about the same. Beyond it they are only noisy.
	alike = 1.5
)

// doubt returns the words that stand for a ratio which noise could reverse, or nothing if it could not.
func (r ratio) doubt() string {
	low, high, sure := sample(r).spread()
	switch {
	case len(r) > 1 && (low > swing || high < 1.0/swing), sure && (low > 1 || high < 1):
		return ""
	case sure && low > 1/alike && high < alike:
		return "about the same"
	}
	return "unclear"
}

func (r ratio) String() string { return r.text("", 3) }

// text writes the median and some words after it, or else the doubt; and then the spread.
func (r ratio) text(after string, digits int) string {
	if len(r) == 1 {
		return "unclear (one round)"
	}
	middle := r.doubt()
	low, high, _ := sample(r).spread()
	if middle == "" {
		// A difference that is real must not be rounded away.
		for digits < 4 && slices.Contains([]string{rounded(low, digits), rounded(high, digits)}, rounded(1, digits)) {
			digits++
		}
		middle = rounded(sample(r).median(), digits) + after
	}
	return fmt.Sprintf("%s (%s–%s)", middle, rounded(low, digits), rounded(high, digits))
}

// verdict writes a peer's time over Millrace's as README does.
func (r ratio) verdict() string {
	if r.doubt() == "" && sample(r).median() < 1 {
		return r.inverse().text(" times as slow", 2)
	}
	return r.text(" times as fast", 2)
}
