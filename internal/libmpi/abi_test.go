package libmpi

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

func TestDeclarationsMatchEachHeader(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		d := map[string]*descriptor{"openmpi": &openMPI, "mpich": &mpich}[l.Name]
		if strings.Contains(os.Getenv("MILLRACE_MPI_LIB"), "libmpi_abi") {
			d = &standard
		}
		claims := []string{
			fmt.Sprint("MPI_MAX_ERROR_STRING <= ", maxText),
			fmt.Sprint("MPI_MAX_LIBRARY_VERSION_STRING <= ", maxText),
			fmt.Sprint("MPI_MAX_INFO_KEY < ", maxText, " && MPI_MAX_INFO_VAL < ", maxText),
			"MPI_SUCCESS == 0",
			"sizeof(MPI_Status) <= sizeof(status)",
			"sizeof(MPI_Aint) == 8 && sizeof(MPI_Count) == 8 && sizeof(MPI_Offset) == 8 && sizeof(MPI_File) <= 8 && sizeof(long) == 8",
		}
		for _, kind := range strings.Fields("Comm Datatype Errhandler Group Info Message Op Win") {
			claims = append(claims, fmt.Sprintf("sizeof(MPI_%s) == sizeof(MPI_Request)", kind))
		}
		for _, table := range []map[string]int{d.numbers, d.classes} {
			for name, value := range table {
				claims = append(claims, fmt.Sprintf("(intptr_t)(%s) == %d", name, value))
			}
		}
		if d.unweighted != 0 {
			claims = append(claims, fmt.Sprint("(uintptr_t)MPI_UNWEIGHTED == ", d.unweighted))
		}
		for name, value := range d.handles {
			claims = append(claims, fmt.Sprintf("(uint32_t)(uintptr_t)%s == %#x", name, value))
		}
		for name, symbol := range d.symbols {
			claims = append(claims, fmt.Sprintf("(void *)%s == (void *)&%s", name, symbol))
		}

		source := "#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\n#include \"functions.h\"\nint main(void) {\n"
		for _, claim := range claims {
			source += fmt.Sprintf("if (!(%s)) puts(%q);\n", claim, claim)
		}
		program := filepath.Join(t.TempDir(), "claims")
		require.NoError(t, os.WriteFile(program+".c", []byte(source+"}\n"), 0o600))
		l.Compile(t, "-I.", "-o", program, program+".c")
		untrue, err := exec.CommandContext(t.Context(), program).Output()
		require.NoError(t, err)
		require.Empty(t, string(untrue))
	})
}

func TestEachABIDescribesEverything(t *testing.T) {
	for _, d := range []*descriptor{&openMPI, &mpich, &standard} {
		described := slices.AppendSeq(slices.Collect(maps.Keys(d.handles)), maps.Keys(d.symbols))
		require.ElementsMatch(t, slices.Collect(maps.Keys(handles)), described, d.abi)
		require.ElementsMatch(t, slices.Collect(maps.Keys(numbers)), slices.Collect(maps.Keys(d.numbers)), d.abi)
		require.ElementsMatch(t, slices.Collect(maps.Keys(mpich.classes)), slices.Collect(maps.Keys(d.classes)), d.abi)
	}
}
