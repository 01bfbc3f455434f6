package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
)

// The test binary, given "program NAME", is one of the programs below. Given "example NAME", it is one of the examples.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "example" {
		examples[os.Args[2]].run()
		return
	}
	if len(os.Args) == 3 && os.Args[1] == "program" {
		if os.Getenv(keepCachesVariable) != "" {
			mpi.KeepRegistrationCaches()
		}
		mpi.Main(programs[os.Args[2]])
	}
	m.Run()
}

const keepCachesVariable = "KEEP_CACHES"

type codedError int

func (e codedError) Error() string { return "the cause" }
func (e codedError) ExitCode() int { return int(e) }

var programs = map[string]func(ctx context.Context, world *mpi.Comm) error{
	"hello": func(ctx context.Context, world *mpi.Comm) error {
		lib, err := mpi.Load()
		fmt.Println("hello from", world.Size(), lib.ThreadLevel, lib.Path)
		r, sendErr := mpi.Issend(world, []int{1}, world.Rank(), 0)
		return errors.Join(err, sendErr, errOf(mpi.Recv(ctx, world, []int{0}, world.Rank(), 0)), mpi.WaitAll(ctx, r))
	},
	"collect between transfers": collectBetweenTransfers,
	"all fail":                  func(context.Context, *mpi.Comm) error { return fmt.Errorf("rank 1: %w", codedError(75)) },
	"one panics": func(ctx context.Context, world *mpi.Comm) error {
		if world.Rank() == 1 {
			var missing *struct{ cause error }
			return missing.cause // UCX would take this SIGSEGV
		}
		return errOf(mpi.Recv(ctx, world, []int{0}, 1, 0))
	},
	"others stuck": func(_ context.Context, world *mpi.Comm) error {
		if world.Rank() != 1 {
			time.Sleep(time.Hour)
		}
		return codedError(3)
	},
	"rank 0 stopped": func(ctx context.Context, world *mpi.Comm) error {
		buf := []int{0}
		if err := world.Barrier(); err != nil || world.Rank() == 0 {
			return errors.Join(err, syscall.Kill(os.Getpid(), syscall.SIGSTOP), errOf(mpi.Recv(ctx, world, buf, 1, 0)))
		}
		time.Sleep(300 * time.Millisecond)
		return errors.New("the cause")
	},
	// Open MPI's mpirun also wakes a stopped rank, before it ends the job.
	"rank 0 wakes": func(ctx context.Context, world *mpi.Comm) error {
		pid := []int{os.Getpid()}
		if err := errors.Join(mpi.Bcast(world, pid, 0), world.Barrier()); err != nil {
			return err
		}
		switch world.Rank() {
		case 0:
			return syscall.Kill(pid[0], syscall.SIGSTOP)
		case 1:
			time.Sleep(300 * time.Millisecond)
			return errors.New("the cause")
		default:
			<-ctx.Done()
			return syscall.Kill(pid[0], syscall.SIGCONT)
		}
	},
	"receives left": func(_ context.Context, world *mpi.Comm) error {
		go mpi.Recv(context.Background(), world, []int{0}, mpi.AnySource, 0) //nolint:errcheck // it is abandoned
		go world.Mprobe(context.Background(), mpi.AnySource, 0)              //nolint:errcheck // it is abandoned
		time.Sleep(20 * time.Millisecond)
		return errOf(mpi.Irecv(world, []int{0}, mpi.AnySource, 1))
	},
	"a send to itself left": func(_ context.Context, world *mpi.Comm) error {
		go mpi.Send(world, []int{1}, world.Rank(), 0) //nolint:errcheck // it is abandoned
		time.Sleep(20 * time.Millisecond)
		return nil
	},
	"signals": func(_ context.Context, world *mpi.Comm) error {
		for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGHUP} {
			caught := make(chan os.Signal, 1)
			signal.Notify(caught, s)
			if err := syscall.Kill(os.Getpid(), s); err != nil {
				return err
			}
			<-caught
		}
		return world.Barrier()
	},
}

// A job is a run of a program, and how it must end.
type job struct {
	name, program string
	command       []string // in place of one of the programs
	ranks         int      // zero for no launcher
	others        []string // the launcher's arguments for more ranks, after a colon
	env           []string // of the ranks alone

	status      int      // or anyFailure, where a launcher may replace it
	once, never []string // what is printed exactly once, and what is not printed
	everyRank   string   // what each rank prints once
	until       string   // the job would go on, and is ended once it has printed this
	check       func(t *testing.T, output string)
	clean       bool // MPI_Abort is not called
}

// A watchedOutput calls seen once it holds some text.
type watchedOutput struct {
	text  strings.Builder
	until string
	seen  func()
}

func (w *watchedOutput) Write(p []byte) (int, error) {
	if w.text.Write(p); w.until != "" && strings.Contains(w.text.String(), w.until) {
		w.seen()
	}
	return len(p), nil
}

const anyFailure = -1

// runJobs runs them all at once, since most of their time goes in waiting.
func runJobs(t *testing.T, l launch.Launcher, jobs ...job) {
	var running sync.WaitGroup
	for _, j := range jobs {
		running.Go(func() { t.Run(j.name, func(t *testing.T) { j.run(t, l) }) })
	}
	running.Wait()
}

func (j job) run(t *testing.T, l launch.Launcher) {
	limited := within(t.Context(), t, time.Minute)
	ctx, stop := context.WithCancel(limited)
	defer stop()
	if j.command == nil {
		j.command = []string{must(os.Executable())(t), "program", j.program}
	}
	args := slices.Concat(j.env, []string{"GORACE=atexit_sleep_ms=0"}, j.command)
	if j.others != nil {
		args = slices.Concat(args, []string{":"}, j.others)
	}
	cmd := exec.CommandContext(ctx, "env", args...)
	if cmd.Env = append(os.Environ(), l.Env...); j.ranks > 0 {
		cmd = l.Command(ctx, j.ranks, "env", args...)
	}
	// Launchers that start together race to create one folder.
	cmd.Env = append(cmd.Env, "TMPDIR="+shortTempDir(t))
	watched := &watchedOutput{until: j.until, seen: stop}
	cmd.Stdout, cmd.Stderr = watched, watched
	_ = cmd.Run() // its status is checked below
	output, status := watched.text.String(), cmd.ProcessState.ExitCode()
	require.NoError(t, limited.Err(), "the job hung\n%s", output)
	if j.until != "" {
		require.Contains(t, output, j.until)
		return
	}
	if j.status == anyFailure {
		assert.NotZero(t, status, output)
	} else {
		assert.Equal(t, j.status, status, output)
	}
	for _, text := range j.once {
		assert.Equal(t, 1, strings.Count(output, text), "%q in\n%s", text, output)
	}
	for _, text := range j.never {
		assert.NotContains(t, output, text)
	}
	if j.everyRank != "" {
		assert.Equal(t, j.ranks, strings.Count(output, j.everyRank), "%q in\n%s", j.everyRank, output)
	}
	if j.check != nil {
		j.check(t, output)
	}
	if j.clean {
		assert.NotContains(t, strings.ToLower(output), "mpi_abort")
	}
}

// shortTempDir leaves room in a socket's path.
func shortTempDir(t *testing.T) string {
	folder := must(os.MkdirTemp("", "job"))(t) //nolint:usetesting // TempDir's names are too long
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(folder)) })
	return folder
}

func TestHowJobsEnd(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		t.Parallel()
		runJobs(t, l,
			job{name: "every rank fails", program: "all fail", ranks: 3, status: 75, clean: true, once: []string{"mpi.test: rank 1: the cause\n", "mpi.test:"}},
			job{name: "a panic", program: "one panics", ranks: 3, status: 1, clean: true, once: []string{"rank 1: panic: runtime error: invalid memory", "mpi.test:"}},
			job{name: "stuck peers", program: "others stuck", ranks: 3, status: anyFailure, once: []string{"mpi.test: rank 1: the cause\n"}},
			job{name: "a stopped rank 0", program: "rank 0 stopped", ranks: 3, status: anyFailure, once: []string{"the cause"}},
			job{name: "a rank 0 that wakes", program: "rank 0 wakes", ranks: 3, status: anyFailure, once: []string{"the cause"}},
			job{name: "receives left behind", program: "receives left", ranks: 2, clean: true},
			job{name: "a send to itself left behind", program: "a send to itself left", ranks: 1, clean: true},
			job{name: "signals", program: "signals", ranks: 2},
		)
	})
}

func TestStarting(t *testing.T) {
	libraries := map[string]string{"openmpi": "libmpi.so.40", "mpich": "libmpich.so.12"}
	other := map[string]string{"openmpi": "mpich", "mpich": "openmpi"}
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		t.Parallel()
		profiler, foreign := filepath.Join(t.TempDir(), "profiler.so"), filepath.Join(t.TempDir(), "foreign.so")
		l.Compile(t, "-shared", "-fPIC", "-o", profiler, "testdata/profiler.c")
		output, err := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-o", foreign, "testdata/foreign.c").CombinedOutput()
		require.NoError(t, err, "%s", output)

		use := func(library string) []string { return []string{"MILLRACE_MPI_LIB=" + library} }
		const advice = "set MILLRACE_MPI_LIB"
		jobs := []job{
			{name: "no launcher", env: use(libraries[l.Name]), once: []string{"hello from 1 MPI_THREAD_MULTIPLE", libraries[l.Name]}},
			{name: "a profiler", ranks: 1, env: []string{"LD_PRELOAD=" + profiler}, once: []string{"the profiler saw 1 sends"}},
			{name: "slow probes", ranks: 2, env: []string{"LD_PRELOAD=" + profiler, "SLOW_PROBES=1"}, clean: true, everyRank: "hello from 2 "},
			{name: "no threads", env: []string{"LD_PRELOAD=" + profiler, "REFUSE_THREADS=1"}, status: 1, once: []string{"refuses MPI_THREAD_MULTIPLE"}},
			{name: "no library", ranks: 2, env: use("/no/libmpi.so"), status: anyFailure, once: []string{"/no/libmpi.so", advice}},
			{name: "an unknown workaround", env: []string{"MILLRACE_WORKAROUNDS=-none"}, status: 1, once: []string{`has "-none"`}},
			{name: "not MPI", env: use("libm.so.6"), status: 1, once: []string{"not an MPI library", advice}},
			{name: "unknown ABI", env: use(foreign), status: 1, once: []string{"(Foreign MPI 1.0) has neither", advice}},
		}
		for _, o := range launch.All() {
			if o.Name == other[l.Name] && o.Installed() {
				jobs = append(jobs, job{name: "the other MPI's library", ranks: 2, env: append(use(libraries[o.Name]), o.Env...), status: anyFailure, once: []string{advice}})
			}
		}
		for i := range jobs {
			jobs[i].program = "hello"
		}
		runJobs(t, l, jobs...)
	})
}

// MPICH's mpirun has a second mode, and can stand in for Flux, whose protocol is the same.
func TestOtherPMIs(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		if l.Name != "mpich" {
			return
		}
		port, openMPI := l, launch.All()[0]
		port.Argv = append(slices.Clip(l.Argv), "-pmi-port")
		runJobs(t, port, job{name: "a port", program: "hello", ranks: 2, everyRank: "hello from 2 "})
		if !openMPI.Installed() {
			return
		}
		useOpenMPI := append(slices.Clip(openMPI.Env), "MILLRACE_MPI_LIB=libmpi.so.40")
		runJobs(t, port, job{name: "a port and Open MPI", program: "hello", ranks: 2, env: useOpenMPI, status: anyFailure,
			once: []string{"-pmi-port started this job, but"}})

		library := filepath.Join(t.TempDir(), "libpmi.so")
		output, err := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-o", library, "testdata/pmi.c").CombinedOutput()
		require.NoError(t, err, "%s", output)
		const asFlux = `unset MPI_LOCALNRANKS; FLUX_JOB_ID=7 FLUX_TASK_RANK=$PMI_RANK FLUX_JOB_SIZE=$PMI_SIZE "$0" program hello`
		runJobs(t, l, job{name: "Open MPI under Flux", ranks: 2, command: []string{"sh", "-c", asFlux, must(os.Executable())(t)},
			env: append(useOpenMPI, "FLUX_PMI_LIBRARY_PATH="+library), everyRank: "hello from 2 "})
	})
}
