// Package launcher finds out from the environment what started this process:
// mpirun, srun or the like, or nothing.
//
// Variables are inherited, so they don't prove that a process is a rank. It is
// not one if it was started from the shell of srun --pty, or by a rank that has
// started MPI. The child of a wrapper script is a rank.
package launcher

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A Launcher is what started this process. Its Name is empty if nothing did.
type Launcher struct {
	Kind
	// These are zero where it does not say.
	Rank, Size, LocalSize int
}

// Find reads the environment.
func Find() Launcher {
	for _, kind := range kinds {
		if slices.ContainsFunc(kind.needs, isUnmet) {
			continue
		}
		l := Launcher{kind, number(kind.rank), number(kind.size), number(kind.localSize)}
		if l.slurm && !l.isSlurmTask() || l.isChildOfARank() {
			break
		}
		return l
	}
	return Launcher{Kind: Kind{Families: openMPIThen}}
}

// isUnmet takes "NAME" or "NAME=VALUE".
func isUnmet(need string) bool {
	name, want, exact := strings.Cut(need, "=")
	return os.Getenv(name) == "" || exact && os.Getenv(name) != want
}

func number(variable string) int {
	n, _ := strconv.Atoi(os.Getenv(variable))
	return n
}

// LeastSize returns how many ranks the job must have.
func (l Launcher) LeastSize() int { return max(l.Size, l.LocalSize, l.Rank+1) }

// firstSpecialStep is where Slurm's ids for batch, extern and interactive steps begin.
const firstSpecialStep = 0xfffffff0

// isSlurmTask tells a rank from a command in a batch script or an interactive shell.
func (l Launcher) isSlurmTask() bool {
	task := number("SLURM_TASK_PID")
	switch {
	case number(stepID) >= firstSpecialStep, l.Name == srunNone && l.Size <= 1:
		return false
	case os.Getenv("SLURM_PTY_PORT") == "", task == os.Getpid():
		return true
	}
	// An interactive shell gives each command a process group of its own, and a wrapper script does not.
	group, err := unix.Getpgid(task)
	return l.Size > 1 && task != 0 && err == nil && group == unix.Getpgrp()
}

// MarkVariable is set by a rank as it starts MPI, so that its children know that they are not ranks.
const MarkVariable = "MILLRACE_RANK_PROCESS"

// Mark returns the value of [MarkVariable] for this process: its id, the socket
// to its launcher if it has one, and its place in its job.
func (l Launcher) Mark() string { return fmt.Sprintf("%d:%s:%s", os.Getpid(), pmiSocket(), l.place()) }

// isChildOfARank is false for the ranks of a job that a rank has launched in
// turn, which have a place or a socket of their own.
func (l Launcher) isChildOfARank() bool {
	mark := strings.SplitN(os.Getenv(MarkVariable), ":", 3)
	if len(mark) < 3 || mark[0] == strconv.Itoa(os.Getpid()) || mark[2] != l.place() {
		return false
	}
	socket := pmiSocket()
	return socket == "" || socket == mark[1]
}

func (l Launcher) place() string {
	place := []string{strconv.Itoa(l.Rank), strconv.Itoa(l.Size)}
	for _, name := range []string{"PMIX_NAMESPACE", "PMI_PORT", "PMI_FD", "PALS_APID", "FLUX_JOB_ID", "SLURM_JOB_ID", stepID} {
		place = append(place, os.Getenv(name))
	}
	return strings.Join(place, ",")
}

// pmiSocket identifies the connection that PMI_FD names, or is empty if that is not open.
func pmiSocket() string {
	var stat unix.Stat_t
	fd, err := strconv.Atoi(os.Getenv("PMI_FD"))
	if err != nil || unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return ""
	}
	return strconv.FormatUint(stat.Ino, 10)
}

// Inherited reports whether a variable was meant for another process, and would mislead this one's MPI.
func (l Launcher) Inherited(name string) bool {
	switch {
	case strings.HasPrefix(name, "PMIX_MCA_"):
		return false // a user's setting
	case l.Name == "":
		return hasLaunchersVariables() &&
			slices.ContainsFunc(variablePrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	case l.localSize == "MPI_LOCALNRANKS": // Hydra, which may run in a step of srun's
		return strings.HasPrefix(name, "PMIX_") || name == "PMI_FD" && l.rank == "PMI_ID"
	}
	return false
}

func hasLaunchersVariables() bool {
	return slices.ContainsFunc(kinds, func(kind Kind) bool { return !slices.ContainsFunc(kind.needs, isUnmet) })
}

// CanStart reports whether a library can be expected to join this launcher's
// job. Open MPI aborts, rather than start a world of one, under a launcher whose
// protocol it lacks. The others are found out by the size of their world.
func (l Launcher) CanStart(lib libmpi.Library) bool {
	switch {
	case lib.Family != libmpi.OpenMPIFamily:
		return true
	case strings.HasPrefix(lib.Version, "Open MPI v4") && strings.HasPrefix(filepath.Base(l.Daemon()), "prte"):
		return os.Getenv(stepID) != "" // it looks for version 5's PMIx only in a step of Slurm's
	case l.Name == srunPMI2:
		return libmpi.MayHaveComponent("pmix_s2") || libmpi.MayHaveComponent("pmix_s1")
	case l.Name == srunNone:
		return libmpi.MayHaveComponent("pmix_s1")
	}
	return slices.Contains(l.Families, lib.Family) || os.Getenv("FLUX_JOB_ID") != "" && os.Getenv("FLUX_PMI_LIBRARY_PATH") != ""
}
