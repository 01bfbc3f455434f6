package overwrite

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
)

// A place is where a path leads: to a file, or to where one would be created.
type place struct {
	// info is that of the file, or of the last folder on the way that exists. It
	// is nil if the path can't be looked up.
	info fs.FileInfo
	// missing is the names that lead on from that folder.
	missing []string
	// descriptor is the open descriptor that the path names, or -1.
	descriptor int
}

func locate(path string) place {
	p := place{descriptor: -1}
	if fd, ok := atomicfile.Descriptor(path); ok {
		p.descriptor = fd
	}
	const maxDepth = 256 // against links that lead round in a circle
	for range maxDepth {
		info, err := os.Stat(path)
		if err == nil {
			p.info = info
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
		folder, name := filepath.Split(strings.TrimRight(atomicfile.Follow(path), "/"))
		if name != "." {
			p.missing = slices.Insert(p.missing, 0, name)
		}
		if path = strings.TrimRight(folder, "/"); path == "" {
			path = folder + "."
		}
	}
	return p
}

func (p place) exists() bool    { return p.info != nil && len(p.missing) == 0 }
func (p place) isRegular() bool { return p.exists() && p.info.Mode().IsRegular() }
func (p place) isFolder() bool  { return p.exists() && p.info.IsDir() }

// is reports whether two places are one file that can't serve both. /dev/null
// can serve any number. So can a terminal, pipe or socket behind two descriptors,
// since whoever started the process chose that.
func (p place) is(q place) bool {
	if !os.SameFile(p.info, q.info) || !slices.Equal(p.missing, q.missing) {
		return false
	}
	if !p.exists() || p.isRegular() || p.isFolder() {
		return true
	}
	null, _ := os.Stat(os.DevNull)
	return !os.SameFile(p.info, null) && (p.descriptor < 0 || q.descriptor < 0 || p.descriptor == q.descriptor)
}

// collides is [place.is] for two targets, and is also true if one would be a file
// where the other needs a folder.
func (t target) collides(earlier place) bool {
	if t.Unnamed && earlier.descriptor >= 0 {
		return false // as for --output /dev/stdout, which the report follows
	}
	shared := min(len(t.missing), len(earlier.missing))
	return t.is(earlier) || shared > 0 && os.SameFile(t.info, earlier.info) && slices.Equal(t.missing[:shared], earlier.missing[:shared])
}
