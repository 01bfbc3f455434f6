package files

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"text/tabwriter"

	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/packed"
	"github.com/millrace-hpc/millrace/sparse/files/internal/torch"
)

var errTransposePacked = errors.New("a packed file states its own layout, so --transpose and --order do not apply")

// openTensors opens a network in a safetensors file, packed or from PyTorch.
func openTensors(path string, s *source, o *Options) (stack, error) {
	m, err := s.mapTensors()
	if err != nil {
		return nil, err
	}
	var opened stack
	switch file := (tensorFile{path, m}); {
	case !packed.Is(m.File):
		t := &torchStack{tensorFile: file}
		t.modules, err = torch.Find(m.File, o.Order, o.Transpose)
		opened = t
	case o.Transpose || len(o.Order) > 0:
		err = errTransposePacked
	default:
		p := &packedStack{tensorFile: file}
		p.network, err = packed.OpenNetwork(m.File)
		opened = p
	}
	if err != nil {
		return nil, errors.Join(err, m.unmap())
	}
	return opened, nil
}

// A tensorFile is the part of a stack that any safetensors file has.
type tensorFile struct {
	path    string
	mapping *mapping
}

func (tensorFile) fetch(context.Context, int, int) error { return nil }
func (f tensorFile) name(int) string                     { return f.path }
func (f tensorFile) close() error                        { return inFile(f.path, f.mapping.unmap()) }

type packedStack struct {
	tensorFile
	network *packed.Network
}

func (p *packedStack) dims() (layers, width int)  { return p.network.Len(), p.network.Width() }
func (*packedStack) assumed(int, *Options) string { return "" }
func (p *packedStack) digest(int) (uint32, error) { return p.network.Checksum(), nil }

func (p *packedStack) layer(_ context.Context, i int) (l *sparse.Layer, err error) {
	err = p.mapping.read(func() error { l, err = p.network.Layer(i); return err })
	return l, err
}

// A torchStack has a ReLU after every layer but the last.
type torchStack struct {
	tensorFile
	modules []*torch.Linear
}

func (t *torchStack) dims() (layers, width int) { return len(t.modules), t.modules[0].In }

func (t *torchStack) layer(_ context.Context, i int) (l *sparse.Layer, err error) {
	if err := t.mapping.read(func() error { l, err = t.modules[i].Layer(); return err }); err != nil {
		return nil, err
	}
	l.Linear = i == len(t.modules)-1
	return l, nil
}

func (t *torchStack) digest(int) (uint32, error) {
	sum := crc32.NewIEEE()
	err := digestFile(sum, t.mapping.file, digestBytes)
	return sum.Sum32(), inFile(t.path, err)
}

func (t *torchStack) assumed(layers int, o *Options) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s is taken to be this stack, with no skip connections:\n", quote.Name(t.path))
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for i, module := range t.modules[:layers] {
		l := sparse.Layer{Linear: i == len(t.modules)-1}
		o.override(&l, i == layers-1)
		bias, activation := "no bias", "ReLU"
		if len(l.Bias) > 0 {
			bias = fmt.Sprint("bias ", l.Bias[0])
		} else if module.HasBias() {
			bias = "a bias a neuron"
		}
		if l.Linear {
			activation = "no activation"
		}
		if l.Cap > 0 {
			activation += fmt.Sprint(", cap ", l.Cap)
		}
		fmt.Fprintf(table, "  layer %d\t%q\t%d → %d\t%s\t%s\n", i+1, module.Name, module.In, module.Out, bias, activation)
	}
	table.Flush()
	return strings.TrimSuffix(text.String(), "\n")
}
