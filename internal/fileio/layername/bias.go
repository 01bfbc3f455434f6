package layername

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	biasWord = regexp.MustCompile(`(?i)(^|[^a-z])(bias(es)?|intercepts?)([^a-z]|$)`)
	// shortBias is as in W1.txt and b1.txt.
	shortBias   = regexp.MustCompile(`^(?i)b_?\d+$`)
	shortWeight = regexp.MustCompile(`^(?i)w(eights?)?_?\d+$`)
	// kindWords may differ between the files of one network.
	kindWords = regexp.MustCompile(`(?i)[-_.]?(sparse|dense)`)
	roleWords = regexp.MustCompile(`(?i)bias(es)?|intercepts?|weights?|coefs?|kernel|sparse|dense|^[bw]_?(\d)|[-_. ]`)
)

// IsBias reports whether a name has a word for a bias in it.
func (n Name) IsBias() bool { return n.Matrix && biasWord.MatchString(n.Stem) }

// splitBiases sets apart the files that hold biases.
func splitBiases(all []Name) (others, biases []Name) {
	short := slices.ContainsFunc(all, func(n Name) bool { return n.Matrix && shortWeight.MatchString(n.Stem) })
	for _, n := range all {
		if n.IsBias() || short && n.Matrix && shortBias.MatchString(n.Stem) {
			biases = append(biases, n)
		} else {
			others = append(others, n)
		}
	}
	if !slices.ContainsFunc(others, func(n Name) bool { return n.numbered }) && slices.ContainsFunc(biases, func(n Name) bool { return n.numbered }) {
		return all, nil // as with layers that are named no-bias-1.tsv
	}
	return others, biases
}

// subject is what a layer's files have in common, such as "fc1".
func (n Name) subject() string {
	return path.Dir(n.Path) + "/" + strings.ToLower(roleWords.ReplaceAllString(n.Stem, "$2"))
}

// pairBiases gives each layer the bias file that has its name, or else its number. It
// returns those that are left.
func pairBiases(layers, biases []Name) (left []Name, _ error) {
	bySubject, byNumber := map[string][]int{}, map[int][]int{}
	for i, n := range layers {
		bySubject[n.subject()] = append(bySubject[n.subject()], i)
		if n.numbered {
			byNumber[n.Number] = append(byNumber[n.Number], i)
		}
	}
	for _, b := range biases {
		owners := bySubject[b.subject()]
		// A file such as bias2 belongs to the only layer with that number.
		if len(owners) == 0 && b.numbered && len(byNumber[b.Number]) == 1 && path.Base(b.subject()) == strings.ToLower(digits.FindString(b.Stem)) {
			owners = byNumber[b.Number]
		}
		if len(owners) == 0 {
			left = append(left, b)
		}
		for _, i := range owners {
			if layers[i].Bias != "" {
				return nil, fmt.Errorf("%q and %q are both the bias of %q", layers[i].Bias, b.Path, layers[i].Path)
			}
			layers[i].Bias = b.Path
		}
	}
	return left, nil
}
