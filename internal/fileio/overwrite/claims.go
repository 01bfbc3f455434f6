package overwrite

import (
	"runtime"
	"slices"
	"sync"

	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/fileio/infile"
)

// claims holds the paths of this process's open networks, inputs and files of results,
// which a new file of results must not land on.
var claims struct {
	sync.Mutex
	uses []*Use
}

// Reading returns the use that reads some paths, of which "-" is the standard input.
func Reading(role string, paths ...string) *Use {
	use := &Use{Role: role}
	for i, path := range paths {
		if path == infile.Standard {
			path = "/dev/stdin"
		}
		if i == 0 {
			use.Path = atomicfile.Absolute(path)
		} else {
			use.More = append(use.More, atomicfile.Absolute(path))
		}
	}
	return use
}

// Target returns the file that a path to write stands for.
func Target(path string) string {
	if path == infile.Standard {
		return "/dev/stdout"
	}
	return path
}

// ClaimRead protects what owner reads, until release is called or owner is garbage.
func ClaimRead[Owner any](owner *Owner, use *Use) (release func()) {
	claims.Lock()
	defer claims.Unlock()
	return addClaimLocked(owner, use)
}

// ClaimWritten is ClaimRead for a file of results, and refuses one that is claimed.
func ClaimWritten[Owner any](owner *Owner, role, path string) (release func(), _ error) {
	claims.Lock()
	defer claims.Unlock()
	var taken []Use
	for _, other := range claims.uses {
		taken = append(taken, *other)
	}
	use := Use{Role: role, Path: atomicfile.Absolute(Target(path))}
	if err := Check(taken, []Use{use}); err != nil {
		return nil, err
	}
	return addClaimLocked(owner, &use), nil
}

func addClaimLocked[Owner any](owner *Owner, use *Use) (release func()) {
	claims.uses = append(claims.uses, use)
	release = func() {
		claims.Lock()
		defer claims.Unlock()
		claims.uses = slices.DeleteFunc(claims.uses, func(other *Use) bool { return other == use })
	}
	runtime.AddCleanup(owner, func(release func()) { release() }, release)
	return release
}

// CheckCopy refuses to write a copy of what is read over its own files. Giving the very
// same path of a lone file or folder is no accident, and rewrites it whole or not at all.
func (u *Use) CheckCopy(path string) error {
	if path = Target(path); atomicfile.Absolute(path) == u.Path && len(u.More) == 0 {
		return nil
	}
	return Check([]Use{*u}, []Use{{Role: "the copy", Path: path}})
}
