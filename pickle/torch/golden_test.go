package torch_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nlpodyssey/gopickle/pytorch"
	"github.com/nlpodyssey/gopickle/types"

	"github.com/decant/decant/pickle/torch"
	"github.com/decant/decant/tensor"
)

type golden struct {
	File, Container, Key, Selected string
	Dequantize                     bool
	LeftOut                        []string `json:"left_out"`
	Ties                           []string
	Tensors                        map[string]string
}

func readTestdata(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func goldens(t testing.TB) (all []golden) {
	t.Helper()
	if err := json.Unmarshal(readTestdata(t, "expected.json"), &all); err != nil {
		t.Fatal(err)
	}
	return all
}

func open(t testing.TB, data []byte, opts torch.Options) (*torch.Checkpoint, error) {
	c, err := torch.Open(t.Context(), bytes.NewReader(data), int64(len(data)), opts)
	if err == nil {
		t.Cleanup(func() { c.Close() })
	}
	return c, err
}

func mustOpen(t testing.TB, data []byte, opts torch.Options) *torch.Checkpoint {
	t.Helper()
	c, err := open(t, data, opts)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// readBackwards reads a tensor in pieces that split its values, last piece first.
func readBackwards(x tensor.Tensor, piece int64) ([]byte, error) {
	data := make([]byte, x.Size())
	for end := x.Size(); end > 0; end -= piece {
		start := max(end-piece, 0)
		if _, err := io.ReadFull(io.NewSectionReader(x.Data, start, end-start), data[start:end]); err != nil {
			return nil, err
		}
	}
	return data, nil
}

func TestTensorsEqualTorchs(t *testing.T) {
	for _, g := range goldens(t) {
		t.Run(g.File, func(t *testing.T) {
			data := readTestdata(t, g.File)
			if !torch.Recognize(bytes.NewReader(data), int64(len(data))) {
				t.Error("not recognized")
			}
			c := mustOpen(t, data, torch.Options{Key: g.Key, Dequantize: g.Dequantize})
			if c.Container != g.Container || c.Key != g.Selected || !slices.Equal(c.LeftOut, g.LeftOut) {
				t.Errorf("container %q, key %q, left out %q; want %q, %q, %q", c.Container, c.Key, c.LeftOut, g.Container, g.Selected, g.LeftOut)
			}
			if len(c.Tensors) != len(g.Tensors) {
				t.Errorf("%d tensors, want %d", len(c.Tensors), len(g.Tensors))
			}
			for _, x := range c.Tensors {
				checkTensor(t, x, g.Tensors[x.Name])
			}
			if g.Ties != nil {
				if got := tiedTo(c, g.Ties[0]); !slices.Equal(got, g.Ties) {
					t.Errorf("tied: %q, want %q", got, g.Ties)
				}
			}
			if err := c.Check(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
}

func checkTensor(t *testing.T, x tensor.Tensor, want string) {
	t.Helper()
	if x.Err != nil {
		if want == "" || !strings.Contains(x.Err.Error(), want) || x.Data != nil {
			t.Errorf("%s: %v, want %q", x.Name, x.Err, want)
		}
		return
	}
	for _, piece := range []int64{7, 1 << 20} {
		data, err := readBackwards(x, piece)
		if got := fmt.Sprintf("%s %v %.8x", x.DType, x.Shape, sha256.Sum256(data)); err != nil || got != want {
			t.Errorf("%s in pieces of %d: %s, %v; want %q", x.Name, piece, got, err, want)
		}
	}
}

func tiedTo(c *torch.Checkpoint, name string) (names []string) {
	i := slices.IndexFunc(c.Tensors, func(x tensor.Tensor) bool { return x.Name == name })
	for _, x := range c.Tensors {
		if x.Tie != "" && x.Tie == c.Tensors[i].Tie {
			names = append(names, x.Name)
		}
	}
	slices.Sort(names)
	return names
}

func TestGopickleAgrees(t *testing.T) {
	for _, file := range []string{"state.pt", "stream.pth"} {
		loaded, err := pytorch.Load(filepath.Join("testdata", file))
		if err != nil {
			t.Fatal(err)
		}
		state := loaded.(*types.OrderedDict)
		c := mustOpen(t, readTestdata(t, file), torch.Options{})
		if len(c.Tensors) != state.Len() {
			t.Fatalf("%s: %d tensors, and gopickle has %d", file, len(c.Tensors), state.Len())
		}
		for _, x := range c.Tensors {
			theirs := state.MustGet(x.Name).(*pytorch.Tensor)
			if fmt.Sprint(x.Shape) != fmt.Sprint(theirs.Size) {
				t.Errorf("%s: shape %v, and gopickle has %v", x.Name, x.Shape, theirs.Size)
			}
			data, _ := readBackwards(x, 1<<20)
			if storage, ok := theirs.Source.(*pytorch.FloatStorage); ok && !bytes.Equal(data, floatBytes(storage.Data...)) {
				t.Errorf("%s: the values differ from gopickle's", x.Name)
			}
		}
	}
}

func TestValues(t *testing.T) {
	c := mustOpen(t, readTestdata(t, "training.pt"), torch.Options{})
	want := []torch.Value{{"epoch", "5"}, {"settings", "argparse.Namespace() with {'lr': 0.1, 'parent': ...}"}}
	if !slices.Equal(c.Values, want) {
		t.Errorf("got %q, want %q", c.Values, want)
	}
	c = mustOpen(t, readTestdata(t, "numpy4.pkl"), torch.Options{})
	if !slices.Contains(c.Values, torch.Value{Path: "lr", Text: "0.5"}) {
		t.Errorf("a numpy scalar is missing from %q", c.Values)
	}
}
