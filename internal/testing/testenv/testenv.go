// Package testenv tells tests what this machine can run.
package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Missing skips the test for want of something, and says what. Where
// MILLRACE_TEST_STRICT is set, as it is in CI, it fails the test instead.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("MILLRACE_TEST_STRICT") != "" {
		t.Fatalf("needs %s, and MILLRACE_TEST_STRICT allows no skipping", what)
	}
	t.Skipf("needs %s", what)
}

// Data returns the path of a file in the folder that MILLRACE_DATA names.
func Data(t testing.TB, name string) string {
	t.Helper()
	folder := os.Getenv("MILLRACE_DATA")
	path := filepath.Join(folder, name)
	if _, err := os.Stat(path); folder == "" || err != nil {
		Missing(t, fmt.Sprintf("%s in the folder that MILLRACE_DATA names", name))
	}
	return path
}
