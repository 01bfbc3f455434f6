package layername

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/millrace-hpc/millrace/internal/fileio/compressed"
)

var (
	digits = regexp.MustCompile(`\d+`)
	partOf = regexp.MustCompile(`^(.*?)(\d{1,9})-of-(\d{1,9})(.*)$`)
	// secondPart is how Spark and Hadoop, which count from 0, name their second file.
	secondPart = regexp.MustCompile(`^part-([mr]-)?00001\b`)
	documents  = []string{".json", ".md", ".log", ".crc", ".md5", ".sha256"}
)

// Compare orders names by their text and numbers, with 2 before 10.
func Compare(a, b string) int {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			// Of two numbers that begin alike, the one that goes on longer is greater.
			return cmp.Or(cmp.Compare(leadingDigits(a[i:]), leadingDigits(b[i:])), cmp.Compare(a[i], b[i]))
		}
	}
	return cmp.Compare(len(a), len(b))
}

func leadingDigits(s string) int { return len(s) - len(strings.TrimLeft(s, "0123456789")) }

// Series returns what names that differ only in their numbers have in common.
func Series(name string) string { return digits.ReplaceAllString(name, "0") }

// IsTensorIndex reports whether a file says which shard holds each tensor of a model.
func IsTensorIndex(name string) bool { return strings.HasSuffix(name, ".safetensors.index.json") }

// IsTensors reports whether a file in a folder could be part of a model in safetensors.
func IsTensors(name string) bool {
	return !strings.HasPrefix(name, ".") && (compressed.Ext(name) == ".safetensors" || IsTensorIndex(name))
}

// HasLayers reports whether some files are layer files: numbered matrices, or any that an order names.
func HasLayers(names, order []string) bool {
	return slices.ContainsFunc(parseAll(names), func(n Name) bool {
		return len(order) == 0 && n.numbered || len(order) > 0 && slices.Contains(n.keys(), order[0]) && !IsTensors(n.Path)
	})
}

// IsShard reports whether a file in a folder of inputs would be taken for one of them.
func IsShard(name string) bool { return isData(name) && digits.MatchString(stem(name)) }

func isData(name string) bool {
	return !strings.HasPrefix(name, ".") && !strings.HasPrefix(name, "_") && !slices.Contains(documents, compressed.Ext(name))
}

// Shards picks the numbered files of a folder of inputs, and puts them in order. It refuses
// them if one may be missing, since the rows of those that follow would then move up.
func Shards(names []string, warn func(error)) ([]string, error) {
	var shards, others []string
	for _, name := range names {
		if IsShard(name) {
			shards = append(shards, name)
		} else if isData(name) {
			others = append(others, name)
		}
	}
	const remedy = "name each file as an input of its own"
	if len(shards) == 0 {
		return nil, errors.New("found no shards with numbered names, such as part-0.csv; " + remedy)
	}
	slices.SortFunc(shards, Compare)
	for i, name := range shards[1:] {
		switch previous := stem(shards[i]); {
		case Series(stem(name)) != Series(previous):
			return nil, fmt.Errorf("%q and %q are numbered in different series; %s", shards[i], name, remedy)
		case slices.Equal(numbersIn(previous), numbersIn(stem(name))):
			return nil, fmt.Errorf("%q and %q have the same number; %s", shards[i], name, remedy)
		}
	}
	if _, total := Siblings(shards[0], names); total > 0 && total != len(shards) {
		return nil, fmt.Errorf("%q is one of %d shards, but there are %d", shards[0], total, len(shards))
	}
	if at := firstGap(shards); at >= 0 {
		return nil, fmt.Errorf("a shard may be missing before %q, as shards count from 0 or 1 with no gaps; if none is, %s", shards[at], remedy)
	}
	if secondPart.MatchString(shards[0]) && !partOf.MatchString(shards[0]) {
		return nil, fmt.Errorf("a shard may be missing before %q, as such names begin at 00000; if none is, %s", shards[0], remedy)
	}
	for _, name := range others {
		if wordsIn(stem(name)) == wordsIn(stem(shards[0])) && compressed.Ext(name) == compressed.Ext(shards[0]) {
			return nil, fmt.Errorf("%q is named like the shards, but has no number; %s", name, remedy)
		} else if compressed.Ext(name) != "" {
			warn(fmt.Errorf("%q is not taken as a shard, since its name has no number", name))
		}
	}
	return shards, nil
}

// firstGap returns the first of some sorted names of one series whose number is not
// the next, or -1. They may have several numbers that count, as in day2-part1.
func firstGap(shards []string) int {
	numbers := make([][]int, len(shards))
	for i, name := range shards {
		numbers[i] = numbersIn(stem(name))
	}
	first := numbers[0]
	if len(shards) == 1 && min(first[0], first[len(first)-1]) > 1 {
		return 0
	}
	counts := make([]bool, len(first))
	for k := range counts {
		counts[k] = slices.ContainsFunc(numbers, func(other []int) bool { return other[k] != first[k] })
	}
	for i, these := range numbers {
		// After the first number that goes up, the others that count start again.
		restarted := i == 0
		for k, number := range these {
			switch {
			case !counts[k]:
			case restarted && number > min(first[k], 1), !restarted && number > numbers[i-1][k]+1:
				return i
			case !restarted:
				restarted = number != numbers[i-1][k]
			}
		}
	}
	return -1
}

func numbersIn(name string) (numbers []int) {
	for _, text := range digits.FindAllString(name, -1) {
		number, _ := strconv.Atoi(text) // which gives the greatest for one that is too long
		numbers = append(numbers, number)
	}
	return numbers
}

// wordsIn returns only the letters of a name.
func wordsIn(name string) string {
	return strings.Join(strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) }), "")
}

// Siblings takes a name such as model-00001-of-00002.safetensors. It returns the
// names of its set that are among some others, and how many the set should have.
// For any other name that is 0.
func Siblings(name string, among []string) (found []string, total int) {
	parts := partOf.FindStringSubmatch(name)
	if parts == nil {
		return nil, 0
	}
	for _, other := range among {
		if p := partOf.FindStringSubmatch(other); p != nil && p[1] == parts[1] && p[3] == parts[3] && p[4] == parts[4] {
			found = append(found, other)
		}
	}
	slices.SortFunc(found, Compare)
	total, _ = strconv.Atoi(parts[3])
	return found, total
}

func stem(name string) string { return Parse(name).Stem }
