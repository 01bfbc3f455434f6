package bytesize

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{
		"2GiB": 2 << 30, "2g": 2 << 30, "2Gi": 2 << 30, "2 GB": 2e9, "1.5MiB": 3 << 19, ".5k": 512, "500mb": 5e8, "4096": 4096, "7B": 7,
	} {
		got, err := Parse(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "0", "-1G", "G", "2iB", "1e3", "NaN", "2GiBs", "1,5G", "9999P", "0.1"} {
		_, err := Parse(text)
		assert.Error(t, err, text)
	}
}

func TestFormat(t *testing.T) {
	for bytes, want := range map[int64]string{0: "0 bytes", 1023: "1023 bytes", 1536: "1.5 KiB", 1000 << 20: "1000 MiB", 4_400_000_000: "4.1 GiB"} {
		assert.Equal(t, want, Format(bytes))
	}
}
