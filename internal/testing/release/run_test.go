//go:build release

package release

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

// A run is one use of the command, in a copy of a release's stored files.
// Its exit status is always a fact.
type run struct {
	name     string // starts each of its facts
	args     string
	env      []string
	launcher string
	files    map[string]string // are added to the stored ones first
	signal   syscall.Signal    // is sent once the command has opened the pipe named "pipe"
	kernel   string            // a CPU kernel that the machine must have, since it decides the bits

	json    []string // files whose JSON fields are facts; "stdout" is the standard output
	fixed   []string // fields whose values are facts too
	digests []string // files whose bytes are facts
	says    string   // text that is a fact if it is in the standard error
}

// facts does the run, and also returns its standard error.
func (r run) facts(t *testing.T, binary, stored string) (facts []string, stderr string) {
	r.require(t, binary)
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(stored)))
	for name, text := range r.files {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o666))
	}
	status, stdout, stderr := r.execute(t, binary, folder)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "stdout"), stdout, 0o666))

	facts = append(facts, fmt.Sprint("exits ", status))
	if r.says != "" && strings.Contains(stderr, r.says) {
		facts = append(facts, "says "+r.says)
	}
	for _, name := range slices.Concat(r.json, r.digests) {
		switch data, err := os.ReadFile(filepath.Join(folder, name)); {
		case err != nil:
			require.Empty(t, *record, "%v\n%s", err, stderr)
			facts = append(facts, name+" is missing")
		case slices.Contains(r.json, name):
			facts = append(facts, jsonFacts(name, data, r.fixed)...)
		default:
			facts = append(facts, fmt.Sprintf("%s has SHA-256 %x", name, sha256.Sum256(data)))
		}
	}
	for i := range facts {
		facts[i] = r.name + ": " + facts[i]
	}
	return facts, stderr
}

// require skips the test if this machine can't do the run.
func (r run) require(t *testing.T, binary string) {
	if r.kernel != "" && !strings.Contains(output(t, "", nil, binary, "version"), r.kernel) {
		testenv.Missing(t, "a processor with "+r.kernel)
	}
	if r.launcher != "" {
		program := strings.Fields(r.launcher)[0]
		if _, err := exec.LookPath(program); err != nil {
			testenv.Missing(t, program)
		}
	}
}

func (r run) execute(t *testing.T, binary, folder string) (status int, stdout []byte, stderr string) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	argv := slices.Concat(strings.Fields(r.launcher), []string{binary}, strings.Fields(r.args))
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	var out, messages bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = folder, &out, &messages
	cmd.Env = slices.Concat(os.Environ(), []string{"MILLRACE_CPU_KERNEL="}, r.env)

	pipe := filepath.Join(folder, "pipe")
	if r.signal != 0 {
		require.NoError(t, syscall.Mkfifo(pipe, 0o666))
	}
	require.NoError(t, cmd.Start())
	if r.signal != 0 {
		go signalOnOpen(ctx, pipe, cmd.Process, r.signal)
	}
	_ = cmd.Wait() // A failure shows in the status.
	return cmd.ProcessState.ExitCode(), out.Bytes(), messages.String()
}

// signalOnOpen signals a process once it is waiting for data from a named pipe,
// and keeps it waiting until ctx ends.
func signalOnOpen(ctx context.Context, pipe string, process *os.Process, signal os.Signal) {
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		// This fails for as long as the pipe has no reader.
		if writer, err := os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
			_ = process.Signal(signal) // If it has ended, its status says so.
			<-ctx.Done()
			writer.Close()
		}
	}
}
