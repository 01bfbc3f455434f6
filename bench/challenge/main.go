// Command challenge measures inference beside its peers, and prints the ratios
// that docs/performance.md reports. Run it with "make bench-infer".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
)

// threads is what every contender gets in all.
const threads = 2

const (
	millrace = "bin/millrace"
	peers    = "build/bench/"
)

// A session is what the cases share.
type session struct {
	data, scratch string
	rounds        int
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "challenge:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	s := &session{data: os.Getenv("MILLRACE_DATA")}
	only := flag.String("only", "official,unstructured,pruned", "the cases to run, of these and wide")
	flag.IntVar(&s.rounds, "rounds", 5, "how many times each contender runs, in turn with the others")
	flag.Parse()
	if s.data == "" || s.rounds < 1 {
		return errors.New("needs at least one round, and MILLRACE_DATA: see docs/development.md")
	}
	if s.scratch, err = os.MkdirTemp("", "millrace-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(s.scratch)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	cases := map[string]func(context.Context) error{
		"official": s.official, "unstructured": s.unstructured, "pruned": s.pruned, "wide": s.wide,
	}
	names := strings.Split(*only, ",")
	if i := slices.IndexFunc(names, func(name string) bool { return cases[name] == nil }); i >= 0 {
		return fmt.Errorf("there is no case %q", names[i])
	}
	for _, name := range names {
		if err := cases[name](ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (s *session) dataFile(name string) string    { return filepath.Join(s.data, name) }
func (s *session) scratchFile(name string) string { return filepath.Join(s.scratch, name) }
