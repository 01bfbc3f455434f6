package zerotest

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-hpc/millrace/internal/zerotest/testdata/sample"
)

func TestSweepFindsEachFault(t *testing.T) {
	var found []string
	Sweep{
		Funcs: []any{sample.Divide[int], sample.Measure, sample.Apply, sample.Lazy},
		Good: func(*testing.T) []any {
			return []any{&sample.Box{Items: new([]int)}, &sample.Options{Parts: 2}, Named("total", 6), new(map[int]int)}
		},
		Exempt: map[string]string{"Excused": "it must panic", "Wait": "it has its own test", "Gone": "it was removed"},
		folder: "testdata/sample",
		fail: func(call *testing.T, err error) {
			cause := strings.Fields(err.Error())[0]
			found = append(found, strings.TrimSpace(strings.TrimPrefix(call.Name(), t.Name())+" "+cause))
		},
	}.Run(t)

	assert.Equal(t, []string{
		"Forgotten", "Unlisted.Method", "Gone",
		"/Apply/options=oneNil panic:",
		"/Box.Size/receiver=zero panic:", "/Box.Size/receiver=empty panic:", "/Box.Size/all=zero panic:",
		"/Divide/options=zero panic:", "/Divide/options=noParts panic:", "/Divide/all=zero panic:",
		"/Lazy/m=zero panic:", "/Lazy/all=zero panic:",
		"/Measure/s=zeroBox panic:", "/Measure/s=emptyBox panic:",
	}, found)
}

func TestSweepFindsAHang(t *testing.T) {
	var found []string
	Sweep{
		Funcs:    []any{sample.Wait},
		Good:     func(*testing.T) []any { return []any{make(chan int)} },
		folder:   "testdata/sample",
		patience: time.Millisecond,
		fail:     func(_ *testing.T, err error) { found = append(found, err.Error()) },
	}.Run(t)
	assert.Contains(t, found, "no return within 1ms")
}
