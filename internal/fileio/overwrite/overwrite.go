// Package overwrite finds out, before anything is written, whether it would land
// on a file that is read or on another that is written. It compares the files
// that paths lead to, so no way of spelling a path gets past it.
package overwrite

import (
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/layername"
	"github.com/millrace-hpc/millrace/internal/quote"
)

// A Use is a path and what it is for. One with no path is ignored.
type Use struct {
	// Role names the use in messages, such as "--input".
	Role, Path string
	// More are further paths that are read with Path, such as a model's external data.
	More []string
	// Shards says that a folder that is read holds inputs, and not a network.
	Shards bool
	// Order names the layers of a network folder, if their numbers don't.
	Order []string
	// Unnamed says that Path is a descriptor that the user gave no name, such as
	// the standard output. Only a file that it is redirected to can clash.
	Unnamed bool
}

// Check returns an error if any of written clashes with one of read, or with
// another of written. A folder that is read is a network or shards, and one that is written
// is replaced with all that it holds. A path that can't be looked up clashes with
// nothing, since opening it will give the better error.
func Check(read, written []Use) error {
	var targets []target
	for _, use := range written {
		if use.Path == "" {
			continue
		}
		next := target{use, locate(use.Path)}
		if use.Unnamed && !next.isRegular() {
			continue
		}
		for _, earlier := range targets {
			if next.collides(earlier.place) {
				return next.refuse("is also " + earlier.Role)
			}
		}
		targets = append(targets, next)
	}
	for _, t := range targets {
		for _, use := range read {
			for _, use.Path = range append([]string{use.Path}, use.More...) {
				if err := t.spare(use); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// A target is a use that writes, and where.
type target struct {
	Use
	place
}

func (t target) refuse(which string) error {
	return fmt.Errorf("%s would overwrite %s, which %s", t.Role, t.name(), which)
}

func (t target) name() string {
	if file, err := os.Readlink(t.Path); err == nil && t.Unnamed {
		return quote.Name(file)
	}
	return quote.Name(t.Path)
}

// spare returns an error if writing the target would harm what is read.
func (t target) spare(read Use) error {
	if read.Path == "" {
		return nil
	}
	source, what := locate(read.Path), fmt.Sprintf("%s (%s)", read.Role, quote.Name(read.Path))
	lost := t.replaced()
	switch {
	case t.is(source):
		return t.refuse("is also " + what)
	case slices.ContainsFunc(lost, source.is):
		return t.refuse("holds " + what)
	case !source.isFolder():
		return nil
	}

	entries, _ := os.ReadDir(read.Path)
	entries = slices.DeleteFunc(entries, fs.DirEntry.IsDir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	isPart := layername.Matcher(names, read.Order)
	if read.Shards {
		isPart = layername.IsShard
	}
	if len(t.missing) == 1 && os.SameFile(t.info, source.info) && isPart(t.missing[0]) {
		return fmt.Errorf("%s would write %s, which the next run would take for part of %s; give it another name or folder",
			t.Role, t.name(), what)
	}
	for _, entry := range entries {
		// Only a link can lead to a file that is not there yet.
		if !t.exists() && entry.Type() != fs.ModeSymlink || !isPart(entry.Name()) {
			continue
		}
		if part := locate(read.Path + "/" + entry.Name()); t.is(part) {
			return t.refuse(fmt.Sprintf("is %s of %s", quote.Name(entry.Name()), what))
		} else if slices.ContainsFunc(lost, part.is) {
			return t.refuse(fmt.Sprintf("holds %s of %s", quote.Name(entry.Name()), what))
		}
	}
	return nil
}

// replaced returns the files of a folder that is written. One with a folder
// inside it is never replaced.
func (t target) replaced() (files []place) {
	if !t.isFolder() {
		return nil
	}
	entries, _ := os.ReadDir(t.Path)
	if slices.ContainsFunc(entries, fs.DirEntry.IsDir) {
		return nil
	}
	for _, entry := range entries {
		files = append(files, locate(t.Path+"/"+entry.Name()))
	}
	return files
}
