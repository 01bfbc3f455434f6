package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sys/unix"
)

// A Folder takes the place of its target when it is committed.
type Folder struct {
	path, target, hidden string
	replaceable          func(name string) bool
}

// CreateFolder starts a folder that will replace path. So that nothing is
// lost, a folder that is already there may hold only replaceable files.
func CreateFolder(path string, replaceable func(name string) bool) (*Folder, error) {
	target, err := resolve(path)
	if err != nil {
		return nil, failure(path, err)
	}
	f := &Folder{path: path, target: target, hidden: hiddenName(target), replaceable: replaceable}
	if _, err := f.checkTarget(); err != nil {
		return nil, failure(path, err)
	}
	if isPinned(target) {
		return nil, failure(path, errors.New("it is the current folder or a mount point, which cannot be replaced; name a folder within it"))
	}
	if err := os.Mkdir(f.hidden, 0o777); err != nil {
		return nil, failure(path, err)
	}
	return f, nil
}

// resolve returns the absolute path, free of links, of a folder that need not exist.
func resolve(path string) (string, error) {
	path = Absolute(path)
	if found, err := filepath.EvalSymlinks(path); !errors.Is(err, fs.ErrNotExist) {
		return found, err
	}
	trim := func(path string) string { return folderSuffix.ReplaceAllString(path, "") }
	parent, name := filepath.Split(trim(Follow(trim(path))))
	parent, err := filepath.EvalSymlinks(parent)
	return filepath.Join(parent, name), err
}

// folderSuffix is what may follow a folder's name, and names the same folder.
var folderSuffix = regexp.MustCompile(`(/\.?)+$`)

func isPinned(folder string) bool {
	var self, parent, current unix.Stat_t
	if errors.Join(unix.Stat(folder, &self), unix.Stat(folder+"/..", &parent), unix.Stat(".", &current)) != nil {
		return false
	}
	return self.Dev != parent.Dev || self.Dev == current.Dev && self.Ino == current.Ino
}

// checkTarget reports whether there is a folder to replace.
func (f *Folder) checkTarget() (exists bool, _ error) {
	entries, err := os.ReadDir(f.target)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	for _, entry := range entries {
		if entry.IsDir() || !f.replaceable(entry.Name()) {
			return true, fmt.Errorf("the folder holds %q, which would be lost; name a new or empty folder", entry.Name())
		}
	}
	return true, err
}

// WriteFile adds a file to the folder.
func (f *Folder) WriteFile(name string, data []byte) error {
	file, err := os.Create(filepath.Join(f.hidden, name))
	if err == nil {
		_, err = file.Write(data)
		err = errors.Join(err, file.Sync(), file.Close())
	}
	return failure(filepath.Join(f.path, name), err)
}

// Commit puts the folder in place.
func (f *Folder) Commit() error {
	defer f.Discard()
	if err := f.commit(); err != nil {
		return failure(f.path, err)
	}
	syncFolder(folderOf(f.target))
	return nil
}

func (f *Folder) commit() error {
	syncFolder(f.hidden)
	exists, err := f.checkTarget()
	if err != nil {
		return err
	}
	if !exists {
		return os.Rename(f.hidden, f.target)
	}
	// Two renames, because cluster file systems lack RENAME_EXCHANGE.
	old := hiddenName(f.target)
	if err := os.Rename(f.target, old); err != nil {
		return err
	}
	if err := os.Rename(f.hidden, f.target); err != nil {
		return errors.Join(err, os.Rename(old, f.target))
	}
	return os.RemoveAll(old)
}

// Discard drops the folder. After Commit it does nothing.
func (f *Folder) Discard() { os.RemoveAll(f.hidden) }
