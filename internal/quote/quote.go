// Package quote makes names from files and folders safe to print.
package quote

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Name returns an ordinary name as it is. One that could steer a terminal or
// break a line is quoted as in Go. Quoting it again changes nothing.
func Name(name string) string {
	hidden := func(r rune) bool { return !strconv.IsGraphic(r) }
	if utf8.ValidString(name) && !strings.ContainsFunc(name, hidden) {
		return name
	}
	return strconv.QuoteToGraphic(name)
}
