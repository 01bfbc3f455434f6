package main

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// enterTangle makes a network and inputs, with many paths to each, in a new current folder.
func enterTangle(t *testing.T) {
	t.Chdir(t.TempDir())
	succeeds(t, "generate network --neurons 64 --layers 3 --out net")
	succeeds(t, "generate inputs --neurons 64 --rows 9 --out in.tsv")
	require.NoError(t, errors.Join(
		os.MkdirAll("deep/down", 0o777), os.Mkdir("own", 0o777), os.Mkdir("linked", 0o777),
		os.WriteFile("truth.tsv", nil, 0o666), os.WriteFile("own/w1.tsv", []byte("64 64 1\n"), 0o666),
		os.WriteFile("own/last.tsv", []byte("64 64 1\n"), 0o666),
		os.Symlink("in.tsv", "soft.tsv"), os.Link("in.tsv", "hard.tsv"), os.Link("net/n64-l2.tsv", "layer.tsv"),
		os.Symlink("net", "door"), os.Symlink("deep/down", "shaft"), os.Symlink("../net/n64-l1.tsv", "linked/n64-l1.tsv"),
		os.Symlink("new.tsv", "dangling.tsv"), os.Symlink("net/n64-l4.tsv", "next.tsv"), os.Symlink("../new.tsv", "linked/n64-l2.tsv"),
		os.Mkdir("kept", 0o777), os.Link("in.tsv", "kept/millrace.checkpoint"),
	))
}

// snapshot returns the contents of everything under the current folder.
func snapshot(t *testing.T) map[string]string {
	contents := map[string]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path) // a folder or a dangling link has only its name
		contents[path] = string(data)
		return err
	}))
	return contents
}

const inferTangle = "infer --network net --input in.tsv "

func TestNothingLandsOnWhatIsReadOrWritten(t *testing.T) {
	enterTangle(t)
	before := snapshot(t)
	for line, want := range map[string]string{
		inferTangle + "--output soft.tsv":                          "--output would overwrite soft.tsv, which is also --input (in.tsv)",
		inferTangle + "--categories hard.tsv":                      "also --input",
		inferTangle + "--trace shaft/../../in.tsv":                 "also --input",
		inferTangle + "--truth truth.tsv --categories ./truth.tsv": "also --truth",
		inferTangle + "--checkpoint kept":                          "--checkpoint would overwrite kept/millrace.checkpoint, which is also --input",

		inferTangle + "--output net/n64-l2.tsv":             "--output would overwrite net/n64-l2.tsv, which is n64-l2.tsv of --network (net)",
		inferTangle + "--layers 1 --output door/n64-l3.tsv": "is n64-l3.tsv of --network",
		inferTangle + "--predictions layer.tsv":             "is n64-l2.tsv of --network",
		inferTangle + "--trace net/network.json":            "is network.json of --network",
		inferTangle + "--output door/n64-l4.npy":            "the next run would take for part of --network (net)",
		inferTangle + "--output next.tsv":                   "the next run would take",

		"infer --network own --input in.tsv --output own/out2.tsv":                 "the next run would take",
		"infer --network own --input in.tsv --trace own/network.json":              "the next run would take",
		"infer --network own --order w1,last --input in.tsv --output own/last.tsv": "is last.tsv of --network",
		"infer --network own --order w1,last --input in.tsv --output own/last.npy": "the next run would take",
		"infer --network linked --input in.tsv --output net/n64-l1.tsv":            "is n64-l1.tsv of --network",
		"infer --network linked --input in.tsv --output new.tsv":                   "is n64-l2.tsv of --network",

		inferTangle + "--categories new.tsv --output dangling.tsv":           "--output would overwrite dangling.tsv, which is also --categories",
		inferTangle + "--output deep/new.tsv --trace shaft/../new.tsv":       "also --output",
		inferTangle + "--output /dev/stdout --categories /dev/fd/1":          "also --categories",
		inferTangle + "--checkpoint ck --categories ck":                      "also --categories",
		inferTangle + "--checkpoint ck/ --categories ck/millrace.checkpoint": "also --categories",

		"convert --input soft.tsv --out hard.tsv":                     "also --input",
		"convert --network net --out door/":                           "also --network",
		"convert --network net/n64-l1.tsv --bias 0 --out net":         "--out would overwrite net, which holds --network (net/n64-l1.tsv)",
		"convert --network linked --layers 1 --out net":               "holds n64-l1.tsv of --network (linked)",
		"generate inputs --neurons 784 --mnist in.tsv --out soft.tsv": "also --mnist",
	} {
		_, err := inProcess(t, line)
		require.ErrorContains(t, err, want, line)
		assert.Equal(t, exitUsage, exitStatus(err), line)
		require.Equal(t, before, snapshot(t), line)
	}
}

func TestHarmlessOutputsAreWritten(t *testing.T) {
	enterTangle(t)
	for range 2 { // the second time they exist
		succeeds(t, inferTangle+"--categories net/neuron64-l3-categories.tsv --output net/out1.npy --trace net/run1.json --checkpoint net")
		succeeds(t, inferTangle+"--categories /dev/null --output /dev/null --trace /dev/null")
		succeeds(t, "infer --network own --bias 0 --input in.tsv --categories own/found.txt")
		succeeds(t, "infer --network own --order w1,last --bias 0 --input in.tsv --output own/out.npy")
		succeeds(t, "convert --network net --out net/packed.safetensors")
		succeeds(t, "convert --network net --out net/copy/")
		succeeds(t, "convert --network net --out shaft/../net")
	}
	assert.FileExists(t, "deep/net/network.json", `".." after a link means what it does to the kernel`)
}

func TestRedirectedStreams(t *testing.T) {
	enterTangle(t)
	shell := func(line string) (string, int) {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", "millrace "+line)
		printed, _ := cmd.CombinedOutput()
		return string(printed), cmd.ProcessState.ExitCode()
	}
	before := snapshot(t)
	for line, want := range map[string]string{
		inferTangle + ">>in.tsv":                                         "the standard output would overwrite /.*/in.tsv, which is also --input",
		inferTangle + "--output /dev/stdout >>hard.tsv":                  "--output would overwrite /dev/stdout, which is also --input",
		inferTangle + "--output /dev/fd/3 3>>layer.tsv":                  "is n64-l2.tsv of --network",
		inferTangle + "--output truth.tsv >>truth.tsv":                   "also --output",
		"demo --trace truth.tsv >>truth.tsv":                             "also --trace",
		"bench infer --truth truth.tsv >>truth.tsv":                      "also --truth",
		"inspect net >>net/network.json":                                 "is network.json of the path",
		"convert --input in.tsv --out /dev/stdout >>in.tsv":              "also --input",
		"infer --network net --input /dev/stdin --output in.tsv <in.tsv": "also --input",
	} {
		printed, status := shell(line)
		assert.Regexp(t, want, printed, line)
		assert.Equal(t, exitUsage, status, line)
		require.Equal(t, before, snapshot(t), line)
	}
	for _, flags := range []string{"--categories /dev/stdout >found.txt", "--categories /dev/stdout --predictions /dev/stderr"} {
		printed, status := shell(inferTangle + flags)
		assert.Zero(t, status, printed)
	}
}

func TestNamesFromFilesCannotSteerATerminal(t *testing.T) {
	t.Chdir(t.TempDir())
	const name, shown = "a\x1b[2J\r\u009b", `a\x1b[2J\r\u009b`
	header := `{"a\u001b[2J\r\u009b.weight":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]}}`
	require.NoError(t, errors.Join(
		os.Mkdir("bad", 0o777), os.WriteFile("bad/"+name+"1.tsv", []byte("1 1 1\n1 1 "+name+"\n"), 0o666),
		os.Mkdir("stray", 0o777), os.WriteFile("stray/w1.tsv", []byte("1 1 1\n"), 0o666), os.WriteFile("stray/"+name+"\n.tsv", nil, 0o666),
		os.Mkdir("gone", 0o777), os.Symlink("nowhere", "gone/"+name+"1.tsv"),
		os.WriteFile(name+".tsv", []byte("1 1 1\n"), 0o666),
		os.WriteFile(name+".safetensors", []byte(string(rune(len(header)))+strings.Repeat("\x00", 7)+header+"\x00\x00\x80\x3f"), 0o666),
		exec.CommandContext(t.Context(), "tar", "cf", "bad.tar", "bad").Run(),
		exec.CommandContext(t.Context(), "tar", "czf", "stray.tgz", "stray").Run(),
	))
	for _, path := range []string{"bad", "bad.tar", "stray", "stray.tgz", "gone", name + ".tsv", name + ".safetensors", name + ".absent"} {
		printed, err := inProcess(t, "inspect %s", path)
		if err != nil {
			printed += err.Error()
		}
		assert.Contains(t, printed, shown, "%q", path)
		assert.NotRegexp(t, "[\x1b\r\u009b]|\n\\.tsv", printed, "%q", path)
	}
}
