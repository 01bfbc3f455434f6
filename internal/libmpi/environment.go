package libmpi

import (
	"errors"
	"os"
	"strings"
)

// hidden holds the variables that MPI_Init must not see, as NAME=VALUE.
var hidden []string

// hideVariables takes those of another process's launcher out of the environment.
func hideVariables() (err error) {
	// All are chosen first, since Inherited reads the environment.
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); Facts.Inherited(name) {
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

// restoreVariables puts them back, for the program and its children.
func restoreVariables() (err error) {
	for _, setting := range hidden {
		name, value, _ := strings.Cut(setting, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}
