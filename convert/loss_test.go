package convert

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/decant/decant/internal/lazy"
	"github.com/decant/decant/safetensors"
	"github.com/decant/decant/tensor"
)

func writeFile(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
}

func copyOfTinyLlama(t *testing.T) (dir, weights string) {
	dir = filepath.Join(t.TempDir(), "model")
	if err := os.CopyFS(dir, os.DirFS(tinyLlama)); err != nil {
		t.Fatal(err)
	}
	return dir, filepath.Join(dir, "pytorch_model.bin")
}

func TestTroubleMidwayLeavesTheOldOutput(t *testing.T) {
	stopped := errors.New("stopped")
	for want, trouble := range map[string]func(weights string, cancel context.CancelCauseFunc){
		"stopped":   func(_ string, cancel context.CancelCauseFunc) { cancel(stopped) },
		"truncated": func(weights string, _ context.CancelCauseFunc) { _ = os.Truncate(weights, 1_000_000) },
		"changed while": func(weights string, _ context.CancelCauseFunc) {
			writeFile(t, weights, append(must(os.ReadFile(weights)), 0))
		},
	} {
		for _, name := range []string{"out", "out.safetensors", "out.gguf"} {
			model, weights := copyOfTinyLlama(t)
			dir := t.TempDir()
			opts := Options{Output: filepath.Join(dir, name), Types: []string{"f16"}, Jobs: 1}
			mustConvert(t, model, opts)
			before := tree(dir)

			ctx, cancel := context.WithCancelCause(t.Context())
			var once sync.Once
			opts.Types, opts.Force = nil, true
			opts.Progress = func(int64, int64) { once.Do(func() { trouble(weights, cancel) }) }
			_, err := Convert(ctx, model, opts)
			cancel(nil)
			if err == nil || !strings.Contains(err.Error(), want) || !maps.Equal(tree(dir), before) {
				t.Errorf("%s, %s: got %v, and left %v", want, name, err, tree(dir))
			}
		}
	}
}

func TestASecondRunAtOneTargetIsRefused(t *testing.T) {
	for _, name := range []string{"out", "out.safetensors", "out.gguf"} {
		opts := Options{Output: filepath.Join(t.TempDir(), name), Force: true}
		var once sync.Once
		first := opts
		first.Progress = func(int64, int64) {
			once.Do(func() {
				if _, err := Convert(t.Context(), tinyLlama, opts); err == nil || !strings.Contains(err.Error(), "another run") {
					t.Errorf("%s: the second run gave %v", name, err)
				}
			})
		}
		mustConvert(t, tinyLlama, first)
		if v := must(Verify(t.Context(), tinyLlama, opts.Output, Options{})); !v.OK {
			t.Errorf("%s: the first run's output is wrong", name)
		}
	}
}

func TestACastNeverOverflowsInSilence(t *testing.T) {
	var file bytes.Buffer
	big := lazy.FromFloats("big", tensor.Shape{2}, []float32{1, 70000})
	if err := safetensors.Write(&file, &safetensors.File{Tensors: []tensor.Tensor{big}}); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "a.safetensors"), file.Bytes())
	_, err := Convert(t.Context(), filepath.Join(dir, "a.safetensors"), Options{Types: []string{"f16"}})
	if fault, ok := errors.AsType[*tensor.Error](err); !ok || fault.Name != "big" || len(tree(dir)) != 2 {
		t.Errorf("got %v, and left %v", err, tree(dir))
	}
}

func TestVerifyFindsDamage(t *testing.T) {
	flip := func(data []byte) { data[len(data)-3000] ^= 1 }
	for _, c := range []struct {
		name, dtype, problem string
		damage               func(data []byte)
	}{
		{"out.safetensors", "bf16", "bits differ", flip},
		{"out.safetensors", "f32", "not the nearest", flip},
		{"out.safetensors", "f16", "not the nearest", flip},
		{"out.gguf", "bf16", "bits differ", flip},
		{"out.gguf", "Q4_K_M", "over the bound", func(data []byte) { clear(data[len(data)-3000:][:300]) }},
		{"out.gguf", "Q8_0", "over the bound", func(data []byte) { binary.LittleEndian.PutUint16(data[len(data)-34:], math.MaxUint16) }},
		{"out.safetensors", "bf16", "missing", func(data []byte) { data[bytes.Index(data, []byte("model.norm"))] = 'M' }},
	} {
		out := filepath.Join(t.TempDir(), c.name)
		mustConvert(t, tinyLlama, Options{Output: out, Types: []string{c.dtype}})
		data := must(os.ReadFile(out))
		c.damage(data)
		writeFile(t, out, data)
		v := must(Verify(t.Context(), tinyLlama, out, Options{}))
		if v.OK || !slices.ContainsFunc(v.Tensors, func(r TensorReport) bool { return strings.Contains(r.Problem, c.problem) }) {
			t.Errorf("%s as %s: no tensor has the problem %q", c.name, c.dtype, c.problem)
		}
	}
}

// fickle is a Writer whose bytes are never the same twice, as with bad memory.
type fickle struct{ calls atomic.Int64 }

func (*fickle) Unit() (values, bytes int64) { return 1, 1 }

func (f *fickle) Encode(dst []byte, _ []float32, _ int64) error {
	dst[0] = byte(f.calls.Add(1))
	return nil
}

func (f *fickle) Plan(_ context.Context, job *Job) ([]Output, error) {
	w := &job.Model.Tensors[0]
	return []Output{{Files: []File{{Size: w.Shape.Len(), Parts: []Part{{Tensor: w, Encoder: f}}}}}}, nil
}

func TestReadingBackDiscardsAWrongOutput(t *testing.T) {
	dir := t.TempDir()
	formats := []Format{{Name: "fickle", Extension: ".fickle", Writer: new(fickle)}}
	_, err := Convert(t.Context(), tinyLlama, Options{Output: filepath.Join(dir, "a.fickle"), Formats: formats, Verify: true})
	if !errors.Is(err, ErrMismatch) || len(tree(dir)) != 1 {
		t.Errorf("got %v, and left %v", err, tree(dir))
	}
}
