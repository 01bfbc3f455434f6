package libmpi

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// UsesROMIO reports whether ROMIO does the library's I/O. Open MPI has it as a second choice.
var UsesROMIO = sync.OnceValue(func() bool {
	if loaded.Family != OpenMPIFamily {
		return true
	}
	components, set := mca("io", "").chosen()
	return set && strings.Contains(components.value, "ompio") == strings.HasPrefix(components.value, "^")
})

// A Driver is ROMIO's code for one kind of file system. Where ranks see different kinds, the greatest serves all.
type Driver int

type driver struct {
	prefix string
	magic  int64 // its file system's type in statfs
}

// Generic is the driver for any file system that keeps POSIX's promises. Every ROMIO has it.
const Generic Driver = 0

var drivers = []driver{
	Generic: {"ufs:", 0}, {"xfs:", 0}, {"panfs:", 0xAAD7AAEA}, {"gpfs:", 0x47504653}, {"lustre:", 0x0BD00BD0}, {"nfs:", unix.NFS_SUPER_MAGIC},
}

// unmounted are the prefixes of file systems whose files need have no path.
var unmounted = []string{"daos:", "ime:", "pvfs2:", "quobyte:"}

// A FileName is a name as a program gives it, which may begin with a driver's prefix.
type FileName struct{ Prefix, Path string }

// ParseFileName takes any colon but a driver's for a part of the path.
func ParseFileName(name string) FileName {
	end := strings.IndexByte(name, ':') + 1
	prefix := strings.ToLower(name[:end])
	if slices.Contains(unmounted, prefix) || slices.ContainsFunc(drivers, func(d driver) bool { return d.prefix == prefix }) {
		return FileName{prefix, name[end:]}
	}
	return FileName{Path: name}
}

// NeedsDriver reports whether ROMIO would take a part of the path for a prefix, unless it is given a real one.
func (n FileName) NeedsDriver() bool {
	return n.Prefix == "" && strings.Contains(n.Path, ":") && UsesROMIO()
}

// Driver returns the one for the file system on which this host has the file, or would create it.
func (n FileName) Driver() Driver {
	var system unix.Statfs_t
	if unix.Statfs(n.Path, &system) != nil && unix.Statfs(filepath.Dir(n.Path), &system) != nil {
		return Generic // MPI will say what is wrong with the path
	}
	return driverOf(system.Type)
}

func driverOf(magic int64) Driver {
	return max(Driver(slices.IndexFunc(drivers, func(d driver) bool { return d.magic == magic })), Generic)
}

// With returns the name with a driver's prefix.
func (n FileName) With(d Driver) FileName { return FileName{drivers[d].prefix, n.Path} }

// forLibrary drops a prefix that Open MPI's own I/O would take for a part of the path. It finds its driver itself.
func (n FileName) forLibrary() string {
	if UsesROMIO() || slices.Contains(unmounted, n.Prefix) {
		return n.Prefix + n.Path
	}
	return n.Path
}
