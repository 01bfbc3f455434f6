package files

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/layername"
	"github.com/millrace-hpc/millrace/internal/fileio/packed"
	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
)

// maxModelFiles limits the files of one model, which are all open at once.
const maxModelFiles = 1024

// tensorShards are the safetensors files of one state_dict.
type tensorShards struct {
	folder folder
	names  []string
	// index is the file that lists the tensors, if there is one, and holder is that list.
	index  string
	holder map[string]string
}

// shardsIn returns the model in a folder that holds these names, or nil if none is safetensors.
func shardsIn(f folder, names []string) (*tensorShards, error) {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !layername.IsTensors(name) })
	if at := slices.IndexFunc(names, layername.IsTensorIndex); at >= 0 {
		if slices.ContainsFunc(names[at+1:], layername.IsTensorIndex) {
			return nil, errors.New("the folder holds the indexes of several models; give one of those files")
		}
		return readTensorIndex(f, names[at])
	}
	if len(names) == 0 {
		return nil, nil
	}
	slices.SortFunc(names, layername.Compare)
	for _, name := range names {
		if layername.Series(name) != layername.Series(names[0]) {
			return nil, fmt.Errorf("%q and %q are not shards of one model; give the file that you mean", names[0], name)
		}
	}
	return &tensorShards{folder: f, names: names}, checkShardCount(names[0], names)
}

// shardsBeside returns the model of which a file is a shard, or nil if it is none.
func shardsBeside(path string) (*tensorShards, error) {
	parent, name := filepath.Split(path)
	f := newFolder(cmp.Or(parent, "./"))
	names, _ := f.list() // a folder that can't be listed shows no other shards
	for _, index := range names {
		if !layername.IsTensorIndex(index) {
			continue
		}
		if s, err := readTensorIndex(f, index); err == nil && slices.Contains(s.names, name) {
			return s, nil
		}
	}
	found, total := layername.Siblings(name, names)
	if total < 2 {
		return nil, nil
	}
	return &tensorShards{folder: f, names: found}, checkShardCount(name, names)
}

func checkShardCount(name string, names []string) error {
	if found, total := layername.Siblings(name, names); len(found) != total {
		return fmt.Errorf("%q is one of %d shards of a model, and its folder holds %d; put them all in one folder", name, total, len(found))
	}
	return nil
}

func readTensorIndex(f folder, name string) (*tensorShards, error) {
	file, err := os.Open(f.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var index struct {
		Holder map[string]string `json:"weight_map"`
	}
	if err := json.NewDecoder(io.LimitReader(file, safetensors.MaxHeader)).Decode(&index); err != nil {
		return nil, infile.Wrap(f.path(name), fmt.Errorf("the index is damaged, or over the limit of %d bytes: %w", safetensors.MaxHeader, err))
	}
	s := &tensorShards{folder: f, index: f.path(name), holder: index.Holder}
	s.names = slices.Compact(slices.SortedFunc(maps.Values(s.holder), layername.Compare))
	if at := slices.IndexFunc(s.names, func(name string) bool { return strings.Contains(name, "/") }); at >= 0 {
		return nil, infile.Wrap(s.index, fmt.Errorf("the shard %.100q is outside the index's folder", s.names[at]))
	}
	return s, nil
}

// open maps the shards, and adds them to f.
func (s *tensorShards) open(f *mappedFiles, o *Options) (stack, error) {
	if len(s.names) > maxModelFiles {
		return nil, fmt.Errorf("%d shards are over the limit of %d", len(s.names), maxModelFiles)
	}
	tensors := map[string]*safetensors.Tensor{}
	for _, name := range s.names {
		if err := addShard(f, tensors, s.folder.path(name)); err != nil {
			return nil, infile.Wrap(s.folder.path(name), err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.holder)) {
		if tensors[name] == nil {
			return nil, infile.Wrap(s.index, fmt.Errorf("tensor %.100q is not in %.100q", name, s.holder[name]))
		}
	}
	f.index = s.index
	return newTorchStack(f, tensors, o)
}

func addShard(files *mappedFiles, tensors map[string]*safetensors.Tensor, path string) error {
	source, err := infile.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return errors.New("this shard of the model is missing; put them all in one folder")
	} else if err != nil {
		return err
	}
	defer source.Close()
	m, err := source.MapTensors()
	if err != nil {
		return err
	}
	if files.mappings = append(files.mappings, m); packed.Is(m.File) {
		return errors.New("this is a packed file, and no shard; give its own path")
	}
	for name, t := range m.Tensors {
		if tensors[name] != nil {
			return fmt.Errorf("tensor %.100q is in an earlier file too, so they are not shards of one model; give the file that you mean", name)
		}
		tensors[name] = t
	}
	return nil
}
