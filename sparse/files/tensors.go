package files

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/packed"
	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/torch"
)

// openTensors opens a network in a safetensors file: packed, from PyTorch, or a shard of one from PyTorch.
func openTensors(f *mappedFiles, s *infile.Source, o *Options) (stack, error) {
	m, err := s.MapTensors()
	if err != nil {
		return nil, err
	}
	f.mappings = append(f.mappings, m)
	if packed.Is(m.File) {
		return newPackedStack(f, m.File, o)
	}
	shards, err := shardsBeside(f.path)
	if err != nil {
		return nil, err
	}
	if shards == nil {
		return newTorchStack(f, m.Tensors, o)
	}
	_ = m.Unmap() // nothing was taken from it
	f.mappings = nil
	return shards.open(f, o)
}

type packedStack struct {
	*mappedFiles
	checksum uint32
}

func newPackedStack(f *mappedFiles, file *safetensors.File, o *Options) (stack, error) {
	if o.Transpose || len(o.Order) > 0 {
		return nil, packed.ErrLayout
	}
	network, err := packed.OpenNetwork(file)
	if err != nil {
		return nil, err
	}
	f.layers, f.names = network, network.Names()
	return &packedStack{f, network.Checksum()}, nil
}

func (p *packedStack) digest(int) (uint32, error) { return p.checksum, nil }

// paths has nothing to add: the network is one file, which a copy may replace.
func (*packedStack) paths() []string { return nil }

// A torchStack is a state_dict, which does not record its activations.
type torchStack struct {
	*mappedFiles
	model *torch.Model
}

func newTorchStack(f *mappedFiles, tensors map[string]*safetensors.Tensor, o *Options) (stack, error) {
	t := &torchStack{mappedFiles: f}
	err := f.read(func() (err error) { t.model, err = torch.Find(tensors, o.Order, o.Transpose); return err })
	if err != nil {
		return nil, err
	}
	f.layers = t.model
	if !o.Guess {
		err = t.doubt(min(cmp.Or(o.Layers, t.model.Len()), t.model.Len()), o)
	}
	return t, err
}

func (t *torchStack) hidden(i, _ int) bool { return t.model.Parts[i].Unnamed }

// doubt returns an error if the options leave something of the first layers to be guessed.
func (t *torchStack) doubt(layers int, o *Options) error {
	const otherwise = "or export the model as ONNX, which records it all, or check a guess against known outputs with Options.Guess"
	// The norm that follows the last of the layers may belong before its activation.
	for _, part := range t.model.Parts[:min(layers+1, len(t.model.Parts))] {
		if part.Unplaced != "" {
			return matrix.Ambiguousf("a state_dict does not record where its activations are, and the names don't show which side of one "+
				"the batch norm %.100q is on; list the modules and activations as forward calls them, in a form such as Options.Order %s, %s",
				part.Unplaced, t.exampleOrder(o), otherwise)
		}
	}
	for i, part := range t.model.Parts[:layers] {
		if part.Unnamed && o.activationOf(i, layers, true) == "" {
			return matrix.Ambiguousf("a state_dict does not record its activations, such as that of layer %d; name them, as in Options.Activation relu, %s", i+1, otherwise)
		}
	}
	return nil
}

// exampleOrder spells out the guess, so that people have only to correct it.
func (t *torchStack) exampleOrder(o *Options) string {
	const most = 60
	var names []string
	for _, name := range t.model.Order[:min(len(t.model.Order), most)] {
		if name == string(ReLU) {
			name = cmp.Or(o.Activation.each()[0], name)
		}
		names = append(names, quote.Name(name))
	}
	if len(t.model.Order) > most {
		names = append(names, "…")
	}
	return strings.Join(names, ",")
}

func (t *torchStack) assumed(layers int, o *Options) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s is taken to be this stack, with no skip connections", quote.Name(t.path))
	if t.model.LeftOut > 0 {
		fmt.Fprintf(&text, ", and without %d of its modules", t.model.LeftOut)
	}
	text.WriteString(":\n")
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for i, part := range t.model.Parts[:layers] {
		l := t.model.Outline(i)
		o.override(&l, i, layers, part.Unnamed)
		fmt.Fprintf(table, "  layer %d\t%q\t%d → %d\t%s\n", i+1, part.Linear, l.In, l.Out, describeSteps(&l, part))
	}
	table.Flush()
	if t.doubt(layers, o) != nil {
		text.WriteString("A state_dict does not record its activations, so these are a guess. Without Options.Guess, a run needs Options.Activation, Options.Order or the model as ONNX.")
	}
	return strings.TrimSuffix(text.String(), "\n")
}

func describeSteps(l *sparse.Layer, part torch.Part) string {
	bias := "no bias"
	if len(l.Bias) > 0 {
		bias = fmt.Sprint("bias ", l.Bias[0])
	} else if part.HasBias {
		bias = "a bias a neuron"
	}
	var steps []string
	for _, name := range part.Before {
		steps = append(steps, fmt.Sprintf("batch norm %q before it", name))
	}
	for _, name := range part.After {
		steps = append(steps, fmt.Sprintf("batch norm %q", name))
	}
	steps = append(steps, strings.NewReplacer("leaky-relu", "leaky ReLU", "relu", "ReLU", "none", "no activation").Replace(l.ActivationName()))
	if l.Cap > 0 {
		steps = append(steps, fmt.Sprint("cap ", l.Cap))
	}
	if l.Softmax != 0 {
		steps = append(steps, "softmax")
	}
	return bias + "\t" + strings.Join(steps, ", ")
}
