// Package quote makes names from files and folders safe to print.
package quote

import (
	"errors"
	"fmt"
	"io/fs"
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

// Path quotes the name in an error from package os, however it has been wrapped.
func Path(err error) error {
	failed, ok := errors.AsType[*fs.PathError](err)
	if !ok || Name(failed.Path) == failed.Path {
		return err
	}
	return &quoted{strings.ReplaceAll(err.Error(), failed.Path, Name(failed.Path)), err}
}

type quoted struct {
	message string
	cause   error
}

func (e *quoted) Error() string { return e.message }
func (e *quoted) Unwrap() error { return e.cause }

// Text makes some text from a file safe and short enough for a message.
func Text(text string) string {
	const most = 60
	text = strings.TrimSpace(text)
	if text = text[:min(len(text), utf8.UTFMax*(most+1))]; utf8.RuneCountInString(text) > most {
		return fmt.Sprintf("%.*q…", most, text)
	}
	return strconv.Quote(text)
}
