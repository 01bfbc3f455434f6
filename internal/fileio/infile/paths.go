package infile

import (
	"os"
	"path/filepath"
)

// Standard is the path of the standard input, or of the standard output.
const Standard = "-"

// IsStream reports whether a path can be read only once, as a pipe can.
func IsStream(path string) bool {
	info, err := os.Stat(path)
	return path == Standard || err == nil && !info.Mode().IsRegular()
}

// Within joins a folder and a name. It avoids filepath.Join, which would resolve a ".." that follows a link.
func Within(folder, name string) string {
	if _, last := filepath.Split(folder); last == "" {
		return folder + name
	}
	return folder + "/" + name
}

// List returns the names in a folder, but for those of other folders.
func List(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
