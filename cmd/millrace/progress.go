package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

// logEvery is the least time between two lines of progress in a log.
const logEvery = 30 * time.Second

// A progress shows how far a run has come: as a bar on a terminal, and
// otherwise as rare, plain lines.
type progress struct {
	out      io.Writer
	terminal bool
	now      func() time.Time

	start, logged time.Time
	bars          *mpb.Progress
	bar           *mpb.Bar
}

func newProgress(out io.Writer) *progress {
	file, ok := out.(*os.File)
	return &progress{out: out, terminal: ok && term.IsTerminal(int(file.Fd())), now: time.Now}
}

// update is first called as the run starts.
func (p *progress) update(done, total int) {
	now := p.now()
	if p.start.IsZero() {
		p.start, p.logged = now, now
		if p.terminal && total > 0 {
			p.bars = mpb.New(mpb.WithOutput(p.out), mpb.WithWidth(40))
			p.bar = p.bars.AddBar(int64(total), mpb.BarRemoveOnComplete(),
				mpb.PrependDecorators(decor.CountersNoUnit("%d of %d rows")),
				mpb.AppendDecorators(decor.Elapsed(decor.ET_STYLE_GO)))
		}
	}
	if p.bar != nil {
		p.bar.SetCurrent(int64(done))
	} else if now.Sub(p.logged) >= logEvery && 0 < done && done < total {
		elapsed := now.Sub(p.start)
		left := time.Duration(float64(elapsed) * float64(total-done) / float64(done))
		fmt.Fprintf(p.out, "millrace: %d of %d rows after %v, about %v to go\n", done, total, elapsed.Round(time.Second), left.Round(time.Second))
		p.logged = now
	}
}

func (p *progress) finish() {
	if p.bar != nil {
		p.bar.Abort(true)
		p.bars.Wait()
	}
}
