package files

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-hpc/millrace/internal/compressed"
)

var (
	matrixExtensions = []string{".tsv", ".csv", ".txt", ".mtx", ".npy", ".npz"}
	challengeStem    = regexp.MustCompile(`^n([1-9]\d{0,8})-l\d+$`)
	lastNumber       = regexp.MustCompile(`^(.*?)(\d{1,9})(\D*)$`)
)

// A layerName is what the name of a file says about it.
type layerName struct {
	name, stem string
	matrix     bool // it has the extension of one, and is not hidden

	numbered bool
	number   int
	family   string // the path around the number
	neurons  int    // N, if it is named n{N}-l{k} as in the challenge
}

func parseLayerName(name string) layerName {
	parent, base := path.Split(compressed.Trim(name))
	n := layerName{name: name, stem: strings.TrimSuffix(base, path.Ext(base))}
	n.matrix = slices.Contains(matrixExtensions, compressed.Ext(name)) && !strings.HasPrefix(base, ".")
	if parts := lastNumber.FindStringSubmatch(n.stem); parts != nil && n.matrix {
		n.numbered, n.family = true, parent+parts[1]+"*"+parts[3]
		n.number, _ = strconv.Atoi(parts[2])
		if width := challengeStem.FindStringSubmatch(n.stem); width != nil {
			n.neurons, _ = strconv.Atoi(width[1])
		}
	}
	return n
}

// chooseLayers picks the layers among the files of a folder or an archive, and
// puts them in order. It also returns the matrices that it leaves out for want
// of a number.
func chooseLayers(names []string, o *Options) (layers, ignored []layerName, _ error) {
	var all []layerName
	for _, name := range names {
		all = append(all, parseLayerName(name))
	}
	if len(o.Order) > 0 {
		layers, err := namedLayers(all, o.Order)
		return layers, nil, err
	}

	// The challenge's layers may lie among its inputs and answers.
	official := slices.ContainsFunc(all, func(n layerName) bool { return n.neurons > 0 })
	for _, n := range all {
		if n.numbered && (n.neurons > 0 || !official) {
			layers = append(layers, n)
		} else if n.matrix && !official && compressed.Ext(n.name) != ".txt" {
			ignored = append(ignored, n)
		}
	}
	if len(layers) == 0 {
		return nil, nil, errors.New("found no layer files with numbered names, such as n1024-l1.tsv or layer1.mtx; list other names with --order a,b,c")
	}
	slices.SortStableFunc(layers, func(a, b layerName) int { return cmp.Compare(a.number, b.number) })
	for _, n := range layers {
		if n.family != layers[0].family {
			return nil, nil, fmt.Errorf("%q and %q are numbered in different series; list the layers with --order a,b,c", layers[0].name, n.name)
		}
	}

	first := min(layers[0].number, 1) // Python counts from 0
	for i, n := range layers {
		switch {
		case n.number < first+i:
			return nil, nil, fmt.Errorf("%q and %q are both layer %d", layers[i-1].name, n.name, n.number)
		case o.Layers > 0 && i == o.Layers:
			return layers[:i], ignored, nil
		case n.number > first+i:
			return nil, nil, fmt.Errorf("layer %d is missing: there is a gap in the numbers before %q; if that is meant, list the layers with --order a,b,c", first+i, n.name)
		}
	}
	return layers, ignored, nil
}

// namedLayers finds each file by its path, its name or its name's stem.
func namedLayers(all []layerName, order []string) ([]layerName, error) {
	matches := map[string][]layerName{}
	for _, n := range all {
		for _, key := range slices.Compact([]string{n.name, path.Base(n.name), n.stem}) {
			matches[key] = append(matches[key], n)
		}
	}
	var layers []layerName
	for _, name := range order {
		if found := matches[name]; len(found) != 1 {
			return nil, fmt.Errorf("--order names %q, which matches %d files and must match one", name, len(found))
		}
		layers = append(layers, matches[name][0])
	}
	return layers, nil
}
