package libmpi

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// errLeftAlone is the result of a remedy that would override the user or the site.
var errLeftAlone = errors.New("it is set already")

// A setting is a library's parameter, and the value that Millrace wants for it.
type setting struct {
	want string
	// variables are its names in the environment. The first is the usual one, and wins.
	variables []string
	// files returns the library's configuration files, of which the first wins.
	files func() []string
	// prefix is the part of a variable's name that those files leave out.
	prefix string
}

// variable describes a parameter that is read only from the environment.
func variable(name, want string) setting { return setting{want: want, variables: []string{name}} }

// mca describes a parameter of Open MPI.
func mca(name, want string, synonyms ...string) setting {
	const prefix = "OMPI_MCA_"
	return setting{want, prefixed(prefix, name, synonyms), openMPIFiles, prefix}
}

// ucx describes a parameter of UCX.
func ucx(name, want string, synonyms ...string) setting {
	return setting{want, prefixed("UCX_", name, synonyms), ucxFiles, ""}
}

func prefixed(prefix, name string, synonyms []string) []string {
	names := []string{prefix + name}
	for _, synonym := range synonyms {
		names = append(names, prefix+synonym)
	}
	return names
}

// A choice is a value that the user or the site has given to a setting.
type choice struct {
	name, value string
	file        string // empty for the environment
}

func (c choice) String() string {
	if c.file == "" {
		return c.name + "=" + c.value
	}
	return c.name + "=" + c.value + " in " + c.file
}

// assignment matches "name = value", and the "--mca name value" of Open MPI's tuning files.
var assignment = regexp.MustCompile(`(?m)^[ \t]*(\w+)[ \t]*=[ \t]*([^\s#]*)|^[^#\n]*?-mca[ \t]+(\w+)[ \t]+(\S+)`)

// chosen returns what the user or the site has set, if anything.
func (s setting) chosen() (choice, bool) {
	for _, name := range s.variables {
		if value := os.Getenv(name); value != "" {
			return choice{name: name, value: value}, true
		}
	}
	if s.files == nil {
		return choice{}, false
	}
	for _, file := range s.files() {
		text, _ := os.ReadFile(file) // most don't exist, and the library too skips what it can't read
		for _, match := range slices.Backward(assignment.FindAllStringSubmatch(string(text), -1)) {
			if name := match[1] + match[3]; slices.Contains(s.variables, s.prefix+name) {
				return choice{name, strings.Trim(match[2]+match[4], `"'`), file}, true
			}
		}
	}
	return choice{}, false
}

// setDefault gives the parameter the wanted value, unless it has been set.
func (s setting) setDefault() error {
	if _, set := s.chosen(); set {
		return errLeftAlone
	}
	return os.Setenv(s.variables[0], s.want)
}

// openMPIFiles follows opal/mca/base/mca_base_var.c. The site's folder is fixed
// when Open MPI is built: it is under the prefix, or for a distribution's package under /etc.
func openMPIFiles() []string {
	list := func(variable string) []string {
		return strings.FieldsFunc(os.Getenv("OMPI_MCA_"+variable), func(r rune) bool { return r == ',' || r == ':' })
	}
	files := slices.Concat(list("mca_base_envar_file_prefix"), list("mca_base_param_file_prefix"))
	if own := slices.Concat(list("mca_base_param_files"), list("mca_param_files")); len(own) > 0 {
		return append(files, own...)
	}
	prefix := cmp.Or(os.Getenv("OPAL_PREFIX"), installPrefix(loaded.Path))
	folders := []string{cmp.Or(os.Getenv("OPAL_SYSCONFDIR"), filepath.Join(prefix, "etc"))}
	if strings.HasPrefix(loaded.Path, "/usr/lib") || strings.HasPrefix(loaded.Path, "/lib") {
		packaged, _ := filepath.Glob("/etc/openmpi*") // the pattern is valid
		folders = append(folders, packaged...)
	}
	files = append(files, filepath.Join(os.Getenv("HOME"), ".openmpi/mca-params.conf"))
	for _, folder := range folders {
		files = slices.Insert(files, 0, filepath.Join(folder, "openmpi-mca-params-override.conf"))
		files = append(files, filepath.Join(folder, "openmpi-mca-params.conf"))
	}
	return files
}

// ucxFiles follows ucs_config_parse_config_files. Open MPI loads UCX only as it
// starts, so UCX's own prefix is looked for along the loader's path.
func ucxFiles() (files []string) {
	folders := []string{".", os.Getenv("UCX_CONFIG_DIR"), os.Getenv("HOME")}
	libraries := append(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), filepath.Dir(loaded.Path))
	for _, folder := range libraries {
		if library := filepath.Join(folder, "libucs.so.0"); exists(library) {
			folders = append(folders, filepath.Join(installPrefix(library), "etc"), filepath.Join(installPrefix(library), "etc/ucx"))
			break
		}
	}
	for _, folder := range append(folders, "/etc/ucx") {
		if folder != "" {
			files = append(files, filepath.Join(folder, "ucx.conf"))
		}
	}
	return files
}

func installPrefix(library string) string { return filepath.Dir(filepath.Dir(library)) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
