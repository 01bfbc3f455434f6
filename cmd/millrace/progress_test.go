package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestALogGetsRarePlainLines(t *testing.T) {
	var log strings.Builder
	now := time.Now()
	p := newProgress(&log)
	p.now = func() time.Time { return now }
	for done := range 91 {
		p.update(done, 90)
		now = now.Add(time.Second)
	}
	p.finish()
	require.Equal(t, "millrace: 30 of 90 rows after 30s, about 1m0s to go\nmillrace: 60 of 90 rows after 1m0s, about 30s to go\n", log.String())
}
