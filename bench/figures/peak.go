package main

import "fmt"

// leastScaling is the share of threads times one thread's rate below which the threads can't
// each have had a core. It leaves room for a processor that slows as more cores work.
const leastScaling = 0.8

func peak() *contender {
	return program("peak", "env", "OMP_PLACES=cores", "OMP_PROC_BIND=spread", built+"peak").slow()
}

// peakRate returns the best rate of any run, since other work can only lower one. The measure
// has failed if the threads didn't each have a core, or if it is less than a rate that was reached.
func peakRate(top *contender, reached float64) (rate float64, ok bool) {
	alone := 0.0
	for _, r := range top.results {
		rate, alone = max(rate, r.Peak), max(alone, r.PeakAlone)
	}
	return rate, alone > 0 && rate >= leastScaling*threads*alone && rate >= reached
}

const peakFailed = "The measure of peak failed, since its threads did not each have a core, so no share of it is given."

// shareOfPeak returns a table's cell for how close some multiply-adds came to the processor's peak.
func (r *report) shareOfPeak(work float64, e, top *contender) string {
	shares, _ := sharesOfPeak(work, e, top)
	if shares == nil {
		r.note(peakFailed)
		return ""
	}
	return shares.share()
}

// describePeak is shareOfPeak as a sentence.
func describePeak(work float64, e, top *contender) string {
	shares, rate := sharesOfPeak(work, e, top)
	if shares == nil {
		return peakFailed
	}
	return fmt.Sprintf("Millrace reaches %s of the peak of %s billion multiply-adds a second.", shares.share(), figure(rate/1e9))
}

// sharesOfPeak returns each round's share of the peak rate, or nil if the measure of that failed.
func sharesOfPeak(work float64, e, top *contender) (shares sample, rate float64) {
	rate, ok := peakRate(top, work/seconds(e).median())
	if !ok {
		return nil, 0
	}
	return seconds(e).each(func(seconds float64) float64 { return work / seconds / rate }), rate
}
