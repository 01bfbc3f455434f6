package libmpi

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"slices"
	"strings"
	"sync"
)

// workaroundsVariable turns workarounds off, as in "-tcp-flags,-float-ops".
const workaroundsVariable = "MILLRACE_WORKAROUNDS"

// A Workaround is a change to the whole process that a library's fault calls
// for, or a clash between that library and Go's runtime.
type Workaround struct {
	Name string
	// For names the libraries and versions that get it, as docs/launching.md does.
	For            string
	Reason, Remedy string

	// agreed says that all ranks must apply it or none, and so it is left out under Init.
	agreed bool
	at     moment
	// needed reports whether this process needs the remedy. If nil, every process does.
	needed func() bool
	// apply returns errLeftAlone if it finds that the user or the site has settled the matter.
	apply func() error
}

func (w Workaround) isNeeded(p Process) bool {
	return (!w.agreed || !p.MatchesC) && (w.needed == nil || w.needed())
}

// A moment is a point in the start of MPI.
type moment int

const (
	beforeLoad moment = iota
	beforeInit        // only if it is Millrace that starts MPI
	afterInit
	afterGather     // the ranks know each other's hosts
	beforeComputing // only in a program that keeps all its cores busy while it communicates
)

// A Process is what the choice of workarounds needs to know about the program and its job.
type Process struct {
	// Launcher names what started the process as a rank, if anything did.
	Launcher string
	// LauncherForgetsStatus says that after a signal only an abort gives the job a status.
	LauncherForgetsStatus bool
	// Inherited reports whether a variable was set by a launcher, but not for this process.
	Inherited func(name string) bool
	// Mark is the name and value of a variable that tells a rank's children that they are not ranks.
	Mark [2]string

	// Prepare needs none of the fields below.

	// Adopted says that other code has started MPI, so that it is too late for its settings.
	Adopted bool
	// MatchesC says that mpi.Init is in use: other ranks may be C's, and the program goes on after Finalize.
	MatchesC bool
	// KeepCaches says that the program wants registration caches left on.
	KeepCaches bool

	severalHosts bool
}

// Gathered applies the workarounds that depend on where the job's ranks are.
func Gathered(p Process, severalHosts bool) error {
	p.severalHosts = severalHosts
	return applyWorkarounds(p, afterGather)
}

// BeginComputing applies the workarounds for a rank that will keep all its cores busy while it communicates.
func BeginComputing() error { return applyWorkarounds(Process{}, beforeComputing) }

var inForce struct {
	sync.Mutex
	rows []Workaround
}

// InForce returns the workarounds that have been applied to this process.
func InForce() []Workaround {
	inForce.Lock()
	defer inForce.Unlock()
	return slices.Clone(inForce.rows)
}

func applyWorkarounds(p Process, now moment) error {
	off, err := turnedOff(os.Getenv(workaroundsVariable))
	if err != nil {
		return err
	}
	inForce.Lock()
	defer inForce.Unlock()
	for _, w := range workarounds(p) {
		if w.at != now || slices.Contains(off, w.Name) || !w.isNeeded(p) {
			continue
		}
		if err := w.apply(); err == nil {
			inForce.rows = append(inForce.rows, w)
		} else if !errors.Is(err, errLeftAlone) {
			return fmt.Errorf("applying the workaround %s: %w", w.Name, err)
		}
	}
	return nil
}

// turnedOff returns the names in a value of MILLRACE_WORKAROUNDS.
func turnedOff(setting string) (off []string, err error) {
	var known []string
	for _, w := range workarounds(Process{}) {
		known = append(known, "-"+w.Name)
	}
	for _, word := range strings.Fields(strings.ReplaceAll(setting, ",", " ")) {
		if !slices.Contains(known, word) {
			return nil, fmt.Errorf("%s has %q, but takes a list of these: %s", workaroundsVariable, word, strings.Join(known, ","))
		}
		off = append(off, word[1:])
	}
	return off, nil
}

// AgreedOff has a bit for each workaround that the user has turned off, of those on which ranks must agree.
type AgreedOff uint64

// OwnAgreedOff describes this process, once it has loaded a library.
func OwnAgreedOff() (set AgreedOff) {
	off, _ := turnedOff(os.Getenv(workaroundsVariable)) // Prepare has refused a bad value
	for i, w := range workarounds(Process{}) {
		if w.agreed && slices.Contains(off, w.Name) {
			set |= 1 << i
		}
	}
	return set
}

// Compare returns an error unless some rank has turned off the same workarounds as rank 0, which this describes.
func (a AgreedOff) Compare(rank int, theirs AgreedOff) error {
	if a == theirs {
		return nil
	}
	return fmt.Errorf("%s turns off %s on only one of ranks 0 and %d, but ranks must agree on that workaround: give them all the same value",
		workaroundsVariable, workarounds(Process{})[bits.TrailingZeros64(uint64(a^theirs))].Name, rank)
}
