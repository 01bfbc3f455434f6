package libmpi

import (
	"errors"
	"fmt"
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
	Name              string
	Library, Versions string
	Reason, Remedy    string

	at moment
	// needed reports whether this process needs the remedy. If nil, every process does.
	needed func() bool
	// apply returns errLeftAlone if it finds that the user or the site has settled the matter.
	apply func() error
}

// A moment is a point in the start of MPI.
type moment int

const (
	beforeLoad moment = iota
	beforeInit        // only if it is Millrace that starts MPI
	afterInit
	afterGather // the ranks know each other's hosts
)

// Facts are what the choice of workarounds needs to know about the program and its job.
var Facts struct {
	// Launcher names what started the process as a rank, if anything did.
	Launcher string
	// LauncherForgetsStatus says that after a signal only an abort gives the job a status.
	LauncherForgetsStatus bool
	// Inherited reports whether a variable was set by a launcher, but not for this process.
	Inherited func(name string) bool
	// Mark is the name and value of a variable that tells a rank's children that they are not ranks.
	Mark [2]string
	// Adopted says that other code has started MPI, so that it is too late for its settings.
	Adopted bool
	// MatchesC says that mpi.Init is in use: other ranks may be C's, and the program goes on after Finalize.
	MatchesC bool
	// KeepCaches says that the program wants registration caches left on.
	KeepCaches bool
	// Computes says that the program will keep all its cores busy while it communicates.
	Computes bool
	// Signalled, if the program sets it, reports whether the process has caught a signal.
	Signalled func() bool
	// SeveralHosts is set by [Gathered].
	SeveralHosts bool
}

// Gathered applies the workarounds that depend on where the job's ranks are.
func Gathered(severalHosts bool) error {
	Facts.SeveralHosts = severalHosts
	return applyWorkarounds(afterGather)
}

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

func applyWorkarounds(now moment) error {
	off, err := turnedOff(os.Getenv(workaroundsVariable))
	if err != nil {
		return err
	}
	inForce.Lock()
	defer inForce.Unlock()
	for _, w := range workarounds {
		if w.at != now || slices.Contains(off, w.Name) || w.needed != nil && !w.needed() {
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
	for _, w := range workarounds {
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
