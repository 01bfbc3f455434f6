package testenv

import (
	"bufio"
	"fmt"
	"os/exec"
	"testing"
)

// Disk returns a folder that holds a new file system until the test ends, such as
// a "tmpfs" with the options "size=1m". It is mounted in a namespace of its own,
// which every process of this user can reach through /proc.
func Disk(t testing.TB, kind, options string) string {
	t.Helper()
	folder := t.TempDir()
	holder := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c",
		`mount -t "$0" -o "$1" disk "$2" && echo && read -r _`, kind, options, folder)
	stay, err := holder.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	mounted, err := holder.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err = holder.Start(); err == nil {
		t.Cleanup(func() {
			stay.Close()
			_ = holder.Wait() // its read has failed, as it should
		})
		_, err = bufio.NewReader(mounted).ReadByte()
	}
	if err != nil {
		Missing(t, "unshare, and the right to mount a "+kind+" in a user namespace")
	}
	return fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, folder)
}
