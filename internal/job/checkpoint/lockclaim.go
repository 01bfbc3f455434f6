package checkpoint

// Some mounts keep locks within a node, as BeeGFS does by default. There a job also
// claims the folder, with a file that it rewrites for as long as it lives. A job
// makes its own claim before it looks for others, so of any two at least one
// sees the other. A claim that stays as it is for claimLife is a dead job's.

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"
)

const (
	claimPrefix           = "millrace.claim."
	renewEvery, claimLife = 2 * time.Second, 20 * time.Second
)

var (
	mountID = regexp.MustCompile(`mnt_id:\s*(\d+)`)
	// localLocks matches the end of such a mount's line in /proc/self/mountinfo: its type, source and options.
	localLocks = regexp.MustCompile(` - (beegfs |\S+ \S+ (\S*,)?(localflock|nolock|local_lock=all)(,|$))`)

	errClaimLost = errors.New("another job has taken the folder over, since this one seemed to have ended")
)

// hasLocalLocks reports whether a lock on the file is known not to reach other nodes.
func hasLocalLocks(file *os.File) bool {
	about, _ := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", file.Fd())) // without /proc, nothing is known
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	if id := mountID.FindSubmatch(about); id != nil {
		for line := range strings.SplitSeq(string(mounts), "\n") {
			if strings.HasPrefix(line, string(id[1])+" ") {
				return localLocks.MatchString(line)
			}
		}
	}
	return false
}

// claim keeps the jobs of other nodes out of a folder until release. The caller holds
// this node's lock, so a claim that bears this node's name is a dead job's.
// lost is called if the process was stopped for so long that another job took over.
func claim(folder, node string, lost func(error)) (release func(), err error) {
	own := filepath.Join(folder, claimPrefix+node)
	if err := renew(own, os.O_CREATE); err != nil {
		return nil, err
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stop:
				return
			case <-time.After(renewEvery):
			}
			// Any other failure may pass. If it lasts, another job can take over, and that shows here.
			if errors.Is(renew(own, 0), fs.ErrNotExist) {
				lost(errClaimLost)
				return
			}
		}
	}()
	release = sync.OnceFunc(func() {
		close(stop)
		<-stopped
		_ = os.Remove(own) // if it stays, it costs the next job a wait
	})
	if err := outlastOthers(folder, own); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// renew changes a claim's contents. Closing the file is what shows them to other nodes.
func renew(path string, flag int) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flag, 0o666)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, time.Now().UnixNano())
	return errors.Join(err, file.Close())
}

// outlastOthers removes the claims of dead jobs, and returns errLocked if one is alive. It compares no clocks of two nodes.
func outlastOthers(folder, own string) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		if path == own || !strings.HasPrefix(entry.Name(), claimPrefix) {
			continue
		}
		if err := outlast(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func outlast(path string) error {
	first, err := os.ReadFile(path)
	for start := time.Now(); err == nil && time.Since(start) < claimLife; {
		time.Sleep(renewEvery / 2)
		var now []byte
		if now, err = os.ReadFile(path); err == nil && string(now) != string(first) {
			return errLocked
		}
	}
	if err != nil {
		return err
	}
	return os.Remove(path)
}
