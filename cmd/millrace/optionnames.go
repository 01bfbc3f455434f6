package main

import (
	"regexp"
	"strings"
)

// A flagError names flags where the error in it names the library's Options.
type flagError struct{ error }

func (e flagError) Error() string { return withFlags(e.error.Error()) }
func (e flagError) Unwrap() error { return e.error }

var (
	// irregular has the options and values that the command spells in its own way.
	irregular = strings.NewReplacer(
		"set Options.ZeroBased", "give --index-base 0", "Options.ZeroBased", "--index-base 0",
		"set Options.OneBased", "give --index-base 1",
		"set Options.Header to true", "give --header yes", "set Options.Header to false", "give --header no",
		"set Options.Format to Table", "give --format table", "set Options.Format to Triplets", "give --format triplets",
		"Options.Guess", "--expect",
		"use float64", "use --precision 64",
		"; float32 needs less", "; --precision 32 needs less",
		"as an input of its own", "with --input",
	)
	setOption = regexp.MustCompile(`\bset (Options\.\w+)(?: to( )(?:"([\w.]+)")?)?`)
	option    = regexp.MustCompile(`\bOptions\.(?:Layers|Bias|Cap|(?:Last)?Activation|Softmax|Order|Rows|Neurons|Transpose|Format|InputScale|Columns|Keep|LabelColumn|Skip(?:Columns|EmptyRows)|Pad|Memory|Stages)\b`)
	capital   = regexp.MustCompile(`[A-Z]`)
)

// withFlags rewords a message of the library, as in "give --last-activation none"
// for `set Options.LastActivation to "none"`.
func withFlags(message string) string {
	message = setOption.ReplaceAllString(irregular.Replace(message), "give $1$2$3")
	return option.ReplaceAllStringFunc(message, func(name string) string {
		return "-" + strings.ToLower(capital.ReplaceAllString(strings.TrimPrefix(name, "Options."), "-$0"))
	})
}
