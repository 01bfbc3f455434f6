package quote

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestName(t *testing.T) {
	for name, want := range map[string]string{
		"n1024-l7.tsv":     "n1024-l7.tsv",
		`my "données" 層.z`: `my "données" 層.z`,
		"a\x1b[2Jb":        `"a\x1b[2Jb"`,
		"a\nb\r\t":         `"a\nb\r\t"`,
		"a\x9bb":           `"a\x9bb"`,
		"a\u009bb":         `"a\u009bb"`,
		"a\u2028\u202eb":   `"a\u2028\u202eb"`,
	} {
		assert.Equal(t, want, Name(name))
		assert.Equal(t, want, Name(want))
	}
}
