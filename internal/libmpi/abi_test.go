package libmpi

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

func TestDeclarationsMatchEachHeader(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		abi := map[string]ABI{"openmpi": OpenMPI, "mpich": MPICH}[l.Name]
		if strings.Contains(os.Getenv("MILLRACE_MPI_LIB"), "libmpi_abi") {
			abi = Standard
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
		claim := func(name string, value int) {
			claims = append(claims, fmt.Sprintf("(intptr_t)(%s) == %d", name, value))
		}
		for _, n := range numbers {
			claim(n.name, n.in(abi))
		}
		for name, class := range classes {
			claim(name, class.in(abi))
		}
		if value := unweighted.in(abi); value != 0 {
			claim("MPI_UNWEIGHTED", value)
		}
		for _, h := range handles {
			claims = append(claims, map[ABI]string{
				OpenMPI:  fmt.Sprintf("(void *)%s == (void *)&%s", h.name, h.openMPI),
				MPICH:    fmt.Sprintf("(uint32_t)%s == %#x", h.name, h.mpich),
				Standard: fmt.Sprintf("(uintptr_t)%s == %#x", h.name, h.standard),
			}[abi])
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
