//go:build release

package release

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
)

// jsonFacts returns the type of each field in the JSON of an output, and the
// value of those that are listed as fixed. A field is named as ".stages[].rank".
func jsonFacts(name string, data []byte, fixed []string) (facts []string) {
	var walk func(path string, value any)
	walk = func(path string, value any) {
		kind := "null"
		switch value := value.(type) {
		case map[string]any:
			kind = "an object"
			for key, field := range value {
				walk(path+"."+key, field)
			}
		case []any:
			kind = "a list"
			for _, element := range value {
				walk(path+"[]", element)
			}
		case string:
			kind = "a string"
			// A packed file's metadata holds more JSON, as text.
			if nested := map[string]any{}; json.Unmarshal([]byte(value), &nested) == nil {
				walk(path, nested)
			}
		case float64:
			kind = "a number"
		case bool:
			kind = "a boolean"
		}
		facts = append(facts, fmt.Sprintf("%s%s is %s", name, path, kind))
		if slices.Contains(fixed, path) {
			facts = append(facts, fmt.Sprintf("%s%s = %v", name, path, value))
		}
	}

	var value any
	if err := json.Unmarshal(jsonPart(name, data), &value); err != nil {
		return []string{fmt.Sprintf("%s is not JSON: %v", name, err)}
	}
	walk("", value)
	return facts
}

// jsonPart returns the header of a file that is only partly JSON.
func jsonPart(name string, data []byte) []byte {
	switch filepath.Ext(name) {
	case ".safetensors":
		if len(data) >= 8 {
			return data[8:][:min(binary.LittleEndian.Uint64(data), uint64(len(data)-8))]
		}
	case ".checkpoint":
		_, rest, _ := bytes.Cut(data, []byte("\n"))
		data, _, _ = bytes.Cut(rest, []byte("\n"))
	}
	return data
}
