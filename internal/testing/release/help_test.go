//go:build release

package release

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	commandLine = regexp.MustCompile(`^  (\S+) `)
	flagLine    = regexp.MustCompile(`^ +(?:(-\w), )?(--[\w-]+)(?: (\S+))?  `)
	defaultNote = regexp.MustCompile(`\(default ([^)]*)\)`)
)

// helpFacts returns what --help says of a command and of all those below it.
func helpFacts(t *testing.T, binary string, path ...string) []string {
	command := strings.Join(slices.Concat([]string{"millrace"}, path), " ")
	facts := []string{command + ": is a command"}
	heading := ""
	for _, line := range lines(output(t, "", nil, slices.Concat([]string{binary}, path, []string{"--help"})...)) {
		if !strings.HasPrefix(line, " ") {
			heading = line
		} else if m := flagLine.FindStringSubmatch(line); m != nil && strings.HasSuffix(heading, "Flags:") {
			for _, fact := range flagFacts(m[1], m[3], line) {
				facts = append(facts, command+" "+m[2]+": "+fact)
			}
		} else if m := commandLine.FindStringSubmatch(line); m != nil && strings.HasSuffix(heading, "Commands:") {
			facts = append(facts, helpFacts(t, binary, slices.Concat(path, m[1:])...)...)
		}
	}
	return facts
}

// flagFacts describes a flag. Its type is its placeholder, such as "FILE". Each
// choice of "cpu|cuda" is a fact of its own, so that more can be added.
func flagFacts(shorthand, placeholder, line string) (facts []string) {
	if shorthand != "" {
		facts = append(facts, "is also "+shorthand)
	}
	if placeholder == "" {
		placeholder = "no value"
	}
	for choice := range strings.SplitSeq(placeholder, "|") {
		facts = append(facts, "takes "+choice)
	}
	switch m := defaultNote.FindStringSubmatch(line); {
	case m == nil:
		return append(facts, "is off by default")
	case strings.Contains(m[1], " "): // prose, which may be reworded
		return append(facts, "has a computed default")
	default:
		return append(facts, "defaults to "+strings.Trim(m[1], `"`))
	}
}
