// Package layername tells by their names which files of a folder or an archive
// are the layers of a network or the shards of a data set, and in what order.
package layername

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/compressed"
)

// Manifest is the file beside the layers that says what they cannot.
const Manifest = "network.json"

// Extensions are those of files that hold one matrix.
var Extensions = []string{".tsv", ".csv", ".txt", ".mtx", ".npy", ".npz"}

var (
	challengeStem = regexp.MustCompile(`^n([1-9]\d{0,8})-l\d+$`)
	lastNumber    = regexp.MustCompile(`^(.*?)(\d{1,9})(\D*)$`)
)

// A Name is what the name of a file says about it.
type Name struct {
	Path, Stem string
	Matrix     bool // it has the extension of one, and is not hidden

	numbered bool
	Number   int
	family   string // the path around the number
	Neurons  int    // N, if it is named n{N}-l{k} as in the challenge

	// Bias is the path of a chosen layer's bias file, if it has one.
	Bias string
}

// Parse takes the path of a file, with slashes.
func Parse(name string) Name {
	parent, base := path.Split(compressed.Trim(name))
	n := Name{Path: name, Stem: strings.TrimSuffix(base, path.Ext(base))}
	n.Matrix = slices.Contains(Extensions, compressed.Ext(name)) && !strings.HasPrefix(base, ".")
	if parts := lastNumber.FindStringSubmatch(n.Stem); parts != nil && n.Matrix {
		n.numbered, n.family = true, parent+kindWords.ReplaceAllString(parts[1]+"*"+parts[3], "")
		n.Number, _ = strconv.Atoi(parts[2])
		if width := challengeStem.FindStringSubmatch(n.Stem); width != nil {
			n.Neurons, _ = strconv.Atoi(width[1])
		}
	}
	return n
}

// Choose picks the layers among the files of a folder or an archive, and
// puts them in order, each with its bias file. It also returns the matrices that it
// leaves out for want of a number or of a layer. If there is an order, it names the layers. Otherwise those after
// the first most are left out, unless that is 0.
func Choose(names, order []string, most int) (layers, ignored []Name, _ error) {
	others, biases := splitBiases(parseAll(names))
	if len(order) > 0 {
		layers, err := namedLayers(parseAll(names), order)
		if err == nil {
			_, err = pairBiases(layers, slices.DeleteFunc(biases, func(b Name) bool { return slices.Contains(layers, b) }))
		}
		return layers, nil, err
	}
	layers, ignored, err := numberedLayers(others, most)
	if err != nil {
		return nil, nil, err
	}
	left, err := pairBiases(layers, biases)
	_, _ = pairBiases(ignored, left) // one bias is enough to show that a file is a layer
	for _, b := range left {
		if b.numbered && !isOfficial(others) && (most == 0 || b.Number <= layers[len(layers)-1].Number) {
			return nil, nil, fmt.Errorf("%q is the bias of no layer; name it as its layer is, with bias added", b.Path)
		} else if !b.numbered {
			ignored = append(ignored, b)
		}
	}
	return layers, ignored, err
}

func numberedLayers(all []Name, most int) (layers, ignored []Name, _ error) {
	official := isOfficial(all)
	for _, n := range all {
		if n.isLayer(official) {
			layers = append(layers, n)
		} else if n.Matrix && !official && compressed.Ext(n.Path) != ".txt" {
			ignored = append(ignored, n)
		}
	}
	if len(layers) == 0 {
		return nil, nil, errors.New("found no layer files with numbered names, such as n1024-l1.tsv or layer1.mtx; list other names in Options.Order")
	}
	slices.SortStableFunc(layers, func(a, b Name) int { return cmp.Compare(a.Number, b.Number) })
	for _, n := range layers {
		if n.family != layers[0].family {
			return nil, nil, fmt.Errorf("%q and %q are numbered in different series; list the layers in Options.Order", layers[0].Path, n.Path)
		}
	}

	first := min(layers[0].Number, 1) // Python counts from 0
	for i, n := range layers {
		switch {
		case n.Number < first+i:
			return nil, nil, fmt.Errorf("%q and %q are both layer %d", layers[i-1].Path, n.Path, n.Number)
		case most > 0 && i == most:
			return layers[:i], ignored, nil
		case n.Number > first+i:
			return nil, nil, fmt.Errorf("layer %d is missing: there is a gap in the numbers before %q; if that is meant, list the layers in Options.Order", first+i, n.Path)
		}
	}
	return layers, ignored, nil
}

// Matcher returns a function that reports whether a file in a folder that holds
// these names is part of its network, or would be taken for part if it were added.
func Matcher(names, order []string) func(name string) bool {
	official := isOfficial(parseAll(names))
	tensors := !HasLayers(names, order) && slices.ContainsFunc(names, IsTensors)
	return func(name string) bool {
		switch n := Parse(name); {
		case name == Manifest, n.IsBias(), n.Matrix && len(order) > 0 && shortBias.MatchString(n.Stem),
			tensors && IsTensors(name):
			return true
		case len(order) > 0:
			return slices.ContainsFunc(n.keys(), func(key string) bool { return slices.Contains(order, key) })
		default:
			return n.isLayer(official)
		}
	}
}

func parseAll(names []string) []Name {
	all := make([]Name, len(names))
	for i, name := range names {
		all[i] = Parse(name)
	}
	return all
}

// isOfficial reports whether any file is named as the challenge's layers are.
// Then only those are layers, since they may lie among its inputs and answers.
func isOfficial(all []Name) bool {
	return slices.ContainsFunc(all, func(n Name) bool { return n.Neurons > 0 })
}

func (n Name) isLayer(official bool) bool { return n.numbered && (n.Neurons > 0 || !official) }

// keys returns the ways in which an order can name a file.
func (n Name) keys() []string { return slices.Compact([]string{n.Path, path.Base(n.Path), n.Stem}) }

// namedLayers finds each file by its path, its name or its name's stem.
func namedLayers(all []Name, order []string) ([]Name, error) {
	matches := map[string][]Name{}
	for _, n := range all {
		for _, key := range n.keys() {
			matches[key] = append(matches[key], n)
		}
	}
	var layers []Name
	for _, name := range order {
		if found := matches[name]; len(found) != 1 {
			return nil, fmt.Errorf("Options.Order names %q, which matches %d files and must match one", name, len(found))
		}
		layers = append(layers, matches[name][0])
	}
	return layers, nil
}
