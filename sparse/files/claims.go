package files

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/millrace-hpc/millrace/internal/fileio/overwrite"
)

// claims holds the paths of this process's open networks, inputs and writers,
// which a new [Writer] must not land on.
var claims struct {
	sync.Mutex
	uses []*overwrite.Use
}

// useOf makes a path absolute, so that it still means the same file after a Chdir.
func useOf(role, path string) *overwrite.Use {
	if path == standardStream {
		path = "/dev/stdin"
	}
	if current, err := os.Getwd(); err == nil && path != "" && !filepath.IsAbs(path) {
		path = within(current, path)
	}
	return &overwrite.Use{Role: role, Path: path}
}

func useOfInputs(paths []string) *overwrite.Use {
	use := &overwrite.Use{Role: "the input", Shards: true}
	for i, path := range paths {
		if path = useOf("", path).Path; i == 0 {
			use.Path = path
		} else {
			use.More = append(use.More, path)
		}
	}
	return use
}

// claimRead protects what owner reads, until release is called or owner is garbage.
func claimRead[Owner any](owner *Owner, use *overwrite.Use) (release func()) {
	claims.Lock()
	defer claims.Unlock()
	return addClaimLocked(owner, use)
}

// claimWritten is claimRead for a file of results, and refuses one that is claimed.
func claimWritten[Owner any](owner *Owner, use *overwrite.Use) (release func(), _ error) {
	claims.Lock()
	defer claims.Unlock()
	var taken []overwrite.Use
	for _, other := range claims.uses {
		taken = append(taken, *other)
	}
	if err := overwrite.Check(taken, []overwrite.Use{*use}); err != nil {
		return nil, err
	}
	return addClaimLocked(owner, use), nil
}

func addClaimLocked[Owner any](owner *Owner, use *overwrite.Use) (release func()) {
	claims.uses = append(claims.uses, use)
	release = func() {
		claims.Lock()
		defer claims.Unlock()
		claims.uses = slices.DeleteFunc(claims.uses, func(other *overwrite.Use) bool { return other == use })
	}
	runtime.AddCleanup(owner, func(release func()) { release() }, release)
	return release
}

// A fromFiles is a [Network] or [Inputs].
type fromFiles interface{ origin() *overwrite.Use }

// refuseOverwrite refuses to write a network or inputs over the files that they come from.
// Giving the very same path is no accident, and rewrites them whole or not at all.
func refuseOverwrite(origin *overwrite.Use, path string) error {
	path = streamPath(path)
	if useOf("", path).Path == origin.Path && len(origin.More) == 0 {
		return nil
	}
	return overwrite.Check([]overwrite.Use{*origin}, []overwrite.Use{{Role: "the copy", Path: path}})
}
