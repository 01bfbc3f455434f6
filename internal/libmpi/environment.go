package libmpi

import (
	"cmp"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

var (
	// hidden holds the variables that MPI_Init must not see, as NAME=VALUE.
	hidden []string
	// temporary holds the names of those that nothing but MPI_Init may see.
	temporary []string
)

// hideVariables takes those of another process's launcher out of the environment.
func (p Process) hideVariables() (err error) {
	// All are chosen first, since Inherited reads the environment.
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); p.Inherited(name) {
			hidden = append(hidden, setting)
		}
	}
	if hidden == nil {
		return errLeftAlone
	}
	for _, setting := range hidden {
		name, _, _ := strings.Cut(setting, "=")
		err = errors.Join(err, os.Unsetenv(name))
	}
	return err
}

// nameSessionFolder chooses one that no other process uses, where Open MPI would have put its own.
// Open MPI makes it, and removes it.
func nameSessionFolder() error {
	base, _ := mca("orte_tmpdir_base", "", "orte_local_tmpdir_base").chosen()
	folder := mca("orte_top_session_dir", filepath.Join(cmp.Or(base.value, os.TempDir()), "ompi."+rand.Text()[:12]))
	err := folder.setDefault()
	if err == nil {
		temporary = append(temporary, folder.variables[0]) // a child would share the folder
	}
	return err
}

// restoreVariables undoes both kinds of change, for the program and its children.
func restoreVariables() (err error) {
	for _, name := range temporary {
		err = errors.Join(err, os.Unsetenv(name))
	}
	for _, setting := range hidden {
		name, value, _ := strings.Cut(setting, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}
