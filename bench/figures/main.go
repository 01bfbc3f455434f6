// Command figures measures Millrace beside its peers, and writes
// docs/performance.md, its plots and README's headline rows. "make bench" runs
// it from the root of the repository. It is a module of its own, so run "go mod tidy"
// here too after a change to the root's go.mod.
//
// The page is made of sections. To add one, give it a row in [sections], and
// its prose in templates/NAME.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

type options struct {
	only    string
	rounds  int
	quick   bool
	against string
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("figures: ")
	var o options
	flag.StringVar(&o.only, "only", "", "the sections to measure, with commas between, or all (default: those that are not slow)")
	flag.IntVar(&o.rounds, "rounds", 0, "how many times each contender runs (default: each section's own number)")
	flag.BoolVar(&o.quick, "quick", false, "try the sections out with one short round, and write under "+quickRoot)
	flag.StringVar(&o.against, "against", "", "another build of the command: time the arguments with both, and write no page")
	flag.Parse()
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

// quickRoot keeps a trial's figures out of the manual.
const quickRoot = "build/bench/quick"

func run(o options) error {
	if o.rounds < 0 || flag.NArg() > 0 && o.against == "" {
		return errors.New("takes no arguments without -against, and no negative number of rounds")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.against != "" {
		return against(ctx, o.against, cmp.Or(o.rounds, 9), flag.Args())
	}
	chosen, err := choose(o.only)
	if err != nil {
		return err
	}
	machine, err := describeMachine(ctx)
	if err != nil {
		return err
	}
	root := "."
	if o.quick {
		root = quickRoot
	}
	old, err := os.ReadFile(filepath.Join(root, pagePath))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	p := resumePage(string(old), machine)
	for _, s := range chosen {
		began := time.Now()
		r, err := s.run(ctx, o)
		if err == nil {
			p.sections[s.name], err = r.markdown(s)
		}
		if err == nil {
			err = p.write(root, r.plots) // after each section, so that a later failure loses nothing
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		log.Printf("%s took %s", s.name, time.Since(began).Round(time.Second))
		for _, note := range r.notes {
			log.Print("  ", note)
		}
	}
	log.Print("wrote ", filepath.Join(root, pagePath))
	return nil
}
