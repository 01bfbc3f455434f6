package gobs_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/gobs"
)

type task struct {
	Name  string
	Next  *task
	Costs map[string][]float64
}

func survives[T any](t *testing.T, values ...T) {
	t.Helper()
	for _, value := range values {
		encoded, err := gobs.Encode(value)
		require.NoError(t, err)
		decoded, err := gobs.Decode[T](encoded)
		require.NoError(t, err)
		require.Equal(t, value, decoded)
	}
}

func TestValuesSurvive(t *testing.T) {
	survives(t, 0, -7)
	survives(t, "", "text")
	survives(t, struct{}{})
	survives(t, nil, new(int), new(3))
	survives(t, nil, map[string]int{}, map[string]int{"a": 1})
	survives(t, nil, []string{"", "b"})
	survives[any](t, nil, 1.5, "text")
	survives(t, nil, &task{}, &task{"a", &task{Name: "b"}, map[string][]float64{"c": {1}}})
}

type panicsEncoding struct{}

func (panicsEncoding) GobEncode() ([]byte, error) { panic("in the encoder") }

type panicsDecoding struct{}

func (panicsDecoding) GobEncode() ([]byte, error) { return []byte{1}, nil }
func (*panicsDecoding) GobDecode([]byte) error    { panic("in the decoder") }

func errOf[T any](_ T, err error) error { return err }

func TestFailuresAreErrors(t *testing.T) {
	require.ErrorContains(t, errOf(gobs.Encode(func() {})), "cannot encode a func()")
	require.ErrorContains(t, errOf(gobs.Encode([]*task{nil})), "nil element")
	require.ErrorContains(t, errOf(gobs.Encode[any](task{})), "not registered")
	require.ErrorContains(t, errOf(gobs.Encode(new(*task))), "cannot encode")
	require.ErrorContains(t, errOf(gobs.Encode(panicsEncoding{})), "in the encoder")

	encoded, err := gobs.Encode(panicsDecoding{})
	require.NoError(t, err)
	require.ErrorContains(t, errOf(gobs.Decode[panicsDecoding](encoded)), "in the decoder")
	require.ErrorContains(t, errOf(gobs.Decode[string](encoded)), "cannot decode a string")
	require.ErrorContains(t, errOf(gobs.Decode[int](nil)), "from 0 bytes")
}
