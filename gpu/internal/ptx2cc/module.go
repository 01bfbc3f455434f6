package main

import (
	"errors"
	"fmt"
	"hash/fnv"
	"regexp"
	"strings"
)

var (
	preamble      = regexp.MustCompile(`^(\.version \d+\.\d+|\.target sm_\d+|\.address_size 64)$`)
	dynamicShared = regexp.MustCompile(`^\.extern \.shared \.align \d+ \.b8 (\w+)\[\];$`)
	staticShared  = regexp.MustCompile(`^\.shared \.align (\d+) \.([bsuf]\d+) (\w+)(?:\[(\d+)\])?;$`)
	entry         = regexp.MustCompile(`^\.visible \.entry (\w+)\($`)
)

// A module is what has been read of a PTX file.
type module struct {
	dynamic []string // the names of dynamic shared memory
	statics []string // declarations of shared memory that several kernels use
	kernels []*kernel
	open    *kernel // the one being read
}

// translate returns a module as C++. If only is not empty, it leaves out the other kernels.
func translate(ptx, symbol, only string) (string, error) {
	var m module
	for i, line := range strings.Split(ptx, "\n") {
		line, _, _ = strings.Cut(line, "//")
		if line = strings.Join(strings.Fields(line), " "); line == "" {
			continue
		}
		if err := m.read(line); err != nil {
			return "", fmt.Errorf("line %d: %s: %w", i+1, line, err)
		}
	}
	if m.open != nil {
		return "", fmt.Errorf("the kernel %s has no end", m.open.name)
	}

	var functions, table strings.Builder
	for _, k := range m.kernels {
		if only == "" || only == k.name {
			functions.WriteString(k.function())
			fmt.Fprintf(&table, "  {%q, {kernel_%s, {%s}, %d, %d}},\n", k.name, k.name, strings.Join(k.parameterBytes, ", "), k.maxThreads, k.staticBytes())
		}
	}
	if table.Len() == 0 {
		return "", errors.New("there is no kernel to translate")
	}
	hash := fnv.New64a()
	hash.Write([]byte(ptx))
	return fmt.Sprintf("#include \"ptx.h\"\n\nnamespace standin {\n%s\nconst Translation %s = {%#xu, {\n%s}};\n}\n", &functions, symbol, hash.Sum64(), &table), nil
}

func (m *module) read(line string) error {
	if k := m.open; k != nil {
		err := k.read(line)
		if k.ended {
			m.kernels, m.open = append(m.kernels, k), nil
		}
		return err
	}
	if found := entry.FindStringSubmatch(line); found != nil {
		m.open = newKernel(found[1], m)
	} else if found := dynamicShared.FindStringSubmatch(line); found != nil {
		m.dynamic = append(m.dynamic, found[1])
	} else if staticShared.MatchString(line) {
		m.statics = append(m.statics, line)
	} else if !preamble.MatchString(line) {
		return errors.New("unknown directive")
	}
	return nil
}
