package zerotest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryPublicPackageIsSwept(t *testing.T) {
	var public []string
	require.NoError(t, filepath.WalkDir("../..", func(folder string, entry os.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		switch entry.Name() {
		case "internal", "testdata", "build", "dist", ".git":
			return filepath.SkipDir
		}
		src, err := parse(folder)
		if err == nil && src.name != "main" && len(src.params) > 0 {
			public = append(public, folder)
		}
		return err
	}))
	require.Contains(t, public, "../../sparse")

	for _, folder := range public {
		if filepath.Base(folder) == "mpitest" {
			continue // It reports mistakes by failing the test that it is given.
		}
		text, _ := os.ReadFile(filepath.Join(folder, "zero_test.go"))
		assert.True(t, strings.Contains(string(text), "zerotest.Sweep{"), "%s has no sweep in zero_test.go", folder)
	}
}
