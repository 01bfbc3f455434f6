package mpitest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// rankVariable holds the name of the subtest that this process is a rank of.
const rankVariable = "MILLRACE_TEST_RANK_OF"

// folderVariable holds the folder that the ranks share.
const folderVariable = "MILLRACE_TEST_FOLDER"

// Each rank prints a mark, since a launcher may exit 0 when a rank has not finished.
const passedMark, skippedMark = "mpitest: this rank passed", "mpitest: this rank skipped"

// Run runs test on every rank of a new job, in a subtest for each MPI. It fails,
// showing the ranks' output, unless every rank passes. A failure on one rank
// ends the others. If go test's -timeout draws near, each rank prints its stacks.
// Ranks that wait for each other in a circle fail after 30 seconds, unless MILLRACE_DEADLOCK_TIME is set.
//
// Each rank runs the calling test function from its start, so code around Run
// runs once in the parent and once more on every rank.
func Run(t *testing.T, ranks int, test func(ctx context.Context, t *testing.T, world *mpi.Comm)) {
	t.Helper()
	if test == nil {
		t.Fatal("mpitest.Run needs a function to run")
	}
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		t.Helper()
		switch os.Getenv(rankVariable) {
		case "":
			runJob(t, l, ranks)
		case t.Name():
			runRank(t, test)
		default:
			t.Fatal("mpitest.Run cannot be nested")
		}
	})
}

// TempDir returns a folder that is the same on every rank of the job, and is removed when that
// has ended. [testing.T.TempDir] would give each rank one of its own. For ranks on
// several hosts, set TMPDIR to a folder that they share. Outside a job it is t.TempDir().
func TempDir(t *testing.T) string {
	t.Helper()
	if folder := os.Getenv(folderVariable); folder != "" {
		return folder
	}
	return t.TempDir()
}

func runJob(t *testing.T, l launch.Launcher, ranks int) {
	t.Helper()
	if ranks < 1 {
		t.Fatalf("mpitest.Run needs at least one rank, not %d", ranks)
	}
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	// -test.v prints each message at once, so that an abort loses none.
	args := []string{"-test.run=" + launch.Pattern(t), "-test.v"}
	for _, name := range []string{"test.gocoverdir", "test.short"} {
		args = append(args, fmt.Sprintf("-%s=%s", name, flag.Lookup(name).Value))
	}
	ctx := t.Context()
	if deadline, ok := t.Deadline(); ok {
		// First the ranks time out, then the launcher is ended, and only then this process.
		left := time.Until(deadline)
		args = append(args, fmt.Sprint("-test.timeout=", left*7/10))
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, left*8/10)
		defer cancel()
	}
	cmd := l.Command(ctx, ranks, program, args...)
	// By default a process under -race sleeps a second before it exits.
	cmd.Env = append(cmd.Env, rankVariable+"="+t.Name(), "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	cmd.Env = append(cmd.Env, folderVariable+"="+t.TempDir(), checker.DeadlockVariable+"="+cmp.Or(os.Getenv(checker.DeadlockVariable), "30s"))
	output, err := cmd.CombinedOutput()

	passed, skipped := bytes.Count(output, []byte(passedMark)), bytes.Count(output, []byte(skippedMark))
	switch {
	case err != nil:
		t.Fatalf("%s: %v\n%s", l.Argv[0], err, output)
	case passed+skipped != ranks:
		t.Fatalf("only %d of %d ranks finished the test\n%s", passed+skipped, ranks, output)
	case skipped > 0:
		t.Skipf("%d of %d ranks skipped the test\n%s", skipped, ranks, routine.ReplaceAll(output, nil))
	}
	if logged := routine.ReplaceAll(output, nil); len(logged) > 0 {
		t.Logf("\n%s", logged)
	}
}

// routine matches the lines that every rank prints.
var routine = regexp.MustCompile(`(?m)^\s*(=== |--- PASS|PASS$|coverage: |mpitest: this rank).*\n`)

func runRank(t *testing.T, test func(context.Context, *testing.T, *mpi.Comm)) {
	libmpi.Exit = func(status int) {
		if status != 0 {
			os.Exit(status)
		}
	}
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		mark := skippedMark
		// As a subtest, it may call FailNow, and its cleanups still have MPI.
		if !t.Run(fmt.Sprint("rank", world.Rank()), func(t *testing.T) {
			test(ctx, t, world)
			mark = passedMark
		}) {
			return errors.New("the test failed")
		}
		fmt.Println(mark)
		return nil
	})
}
