package quant_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/decant/decant/quant"
	"github.com/decant/decant/tensor"
)

type datEntry struct {
	name  string
	calls int32
	sums  []float32
}

func littleEndian(values ...any) []byte {
	var file []byte
	for _, value := range values {
		file, _ = binary.Append(file, binary.LittleEndian, value)
	}
	return file
}

func datEntries(entries ...datEntry) []byte {
	file := littleEndian(int32(len(entries)))
	for _, e := range entries {
		file = append(file, littleEndian(int32(len(e.name)), []byte(e.name), e.calls, int32(len(e.sums)), e.sums)...)
	}
	return file
}

func datTrailer(chunks int32, dataset string) []byte {
	return littleEndian(chunks, int32(len(dataset)), []byte(dataset))
}

func readDat(file []byte) (*quant.Importance, error) {
	return quant.ReadImportance(bytes.NewReader(file), int64(len(file)))
}

func floatTensor(name string, values []float32, shape ...int64) tensor.Tensor {
	return tensor.Tensor{Name: name, DType: tensor.F32, Shape: shape, Data: bytes.NewReader(littleEndian(values))}
}

// scattered is the pattern of testdata/make_importance.py.
func scattered(count, step int64, shift float32) []float32 {
	values := make([]float32, count)
	for i := range count {
		values[i] = float32(i*i*step%1021)/1024 + shift
	}
	return values
}

func TestImportanceAsLlamaQuantize(t *testing.T) {
	const dense, experts, absent = "blk.0.attn_q.weight", "blk.0.ffn_up_exps.weight", "blk.0.attn_k.weight"
	fromDat, err := readDat(append(
		datEntries(datEntry{dense, 7, scattered(256, 17, 0)}, datEntry{experts, 3, scattered(768, 17, 0)}),
		datTrailer(5, "first.txt")...))
	noError(t, err)
	fromGGUF, err := quant.NewImportance(
		quant.Metadata{"imatrix.datasets": []string{"first.txt", "second.txt"}, "imatrix.chunk_count": uint32(5)},
		[]tensor.Tensor{
			floatTensor(dense+".in_sum2", scattered(256, 17, 0), 256),
			floatTensor(dense+".counts", []float32{7}, 1),
			floatTensor(experts+".in_sum2", scattered(768, 17, 0), 3, 256),
			floatTensor(experts+".counts", []float32{3, 0, 11}, 3, 1),
		})
	noError(t, err)

	var goldens map[string]struct {
		Hashes     map[string]string
		Provenance []string
	}
	text, err := os.ReadFile("testdata/importance.json")
	noError(t, err)
	noError(t, json.Unmarshal(text, &goldens))

	model := []tensor.Tensor{
		described(t, dense+" F32 4 256"), described(t, experts+" F32 3 4 256"), described(t, absent+" F32 4 256"),
	}
	for file, importance := range map[string]*quant.Importance{"imatrix.dat": fromDat, "imatrix.gguf": fromGGUF} {
		var provenance []string
		for key, value := range importance.Provenance(file) {
			provenance = append(provenance, fmt.Sprint(key, "=", value))
		}
		if want := goldens[file].Provenance; !slices.Equal(provenance, want) {
			t.Errorf("got %q, want %q", provenance, want)
		}

		choices, err := quant.Mix("Q4_K_M").Choose(nil, model, quant.Options{Importance: importance})
		noError(t, err)
		for i, choice := range choices {
			name, total := model[i].Name, model[i].Shape.Len()
			if choice.Unweighted != (name == absent) {
				t.Errorf("%s, %s: Unweighted is %v", file, name, choice.Unweighted)
			}
			// Runs of three rows straddle the experts.
			src, dst := scattered(total, 31, -0.5), make([]byte, choice.Type.Size(total))
			for first := int64(0); first < total; first += 3 * 256 {
				end := min(first+3*256, total)
				noError(t, choice.Encoder.Encode(dst[choice.Type.Size(first):choice.Type.Size(end)], src[first:end], first))
			}
			if fmt.Sprintf("%x", sha256.Sum256(dst)) != goldens[file].Hashes[name] {
				t.Errorf("%s, %s: the bytes differ from llama-quantize's", file, name)
			}
		}
	}
}

func TestImportanceCoverage(t *testing.T) {
	ones := slices.Repeat([]float32{1}, 256)
	importance, err := readDat(datEntries(datEntry{"a.weight", 1, ones}, datEntry{"token_embd.weight", 1, ones[:5]}))
	noError(t, err)
	choose := func(descriptions ...string) ([]quant.Choice, error) {
		var model []tensor.Tensor
		for _, description := range descriptions {
			model = append(model, described(t, description))
		}
		return quant.Mix("Q4_K_M").Choose(nil, model, quant.Options{Importance: importance})
	}

	_, err = choose("b.weight F16 2 256")
	errorSays(t, err, "names none of this model's tensors")
	_, err = choose("a.weight F16 2 512")
	errorSays(t, err, `"a.weight": the importance matrix has 256 values for it, not 512`)
	_, err = choose("a.weight F16 4 2 256")
	errorSays(t, err, "has 256 values for it, not 1024")

	choices, err := choose("a.weight F16 2 256", "token_embd.weight F16 2 256", "output.weight F16 2 256", "b.bias F32 256")
	noError(t, err)
	if i := slices.IndexFunc(choices, func(c quant.Choice) bool { return c.Unweighted }); i >= 0 {
		t.Errorf("tensor %d is reported, though no entry is expected for it", i)
	}
}

func TestDamagedDat(t *testing.T) {
	with := func(value float32) []byte { return datEntries(datEntry{"a.weight", 1, []float32{1, value}}) }
	good := with(2)
	for want, file := range map[string][]byte{
		"ends within the count of entries":           nil,
		"count of entries at byte 0 cannot be 0":     datEntries(),
		"count of entries at byte 0 cannot be 17":    []byte("\x11\x00\x00\x00 and some plain text after it"),
		"length of the tensor name at byte 4 cannot": append(littleEndian(int32(1), int32(-1)), good...),
		"count of values at byte 20 cannot be 2":     good[:len(good)-1],
		"ends within the dataset name":               slices.Concat(good, datTrailer(1, "text")[:10]),
		`"a.weight": the importance matrix holds -1`: with(-1),
		"holds NaN":  with(float32(math.NaN())),
		"holds +Inf": with(float32(math.Inf(1))),
	} {
		_, err := readDat(file)
		errorSays(t, err, want)
	}
}

func TestDamagedImportanceGGUF(t *testing.T) {
	sums, counts := floatTensor("a.in_sum2", []float32{1, 3e38}, 2), floatTensor("a.counts", []float32{1}, 1)
	halves := sums
	halves.DType = tensor.F16
	for want, tensors := range map[string][]tensor.Tensor{
		"not an importance matrix":    {floatTensor("output.weight", []float32{1}, 1)},
		"its sums but not its counts": {sums},
		"its counts but not its sums": {counts},
		"not F32":                     {halves, counts},
		"do not go with 2 counts":     {sums, floatTensor("a.counts", []float32{1, 1}, 2)},
		"shape [0] do not go":         {floatTensor("a.in_sum2", nil, 0), counts},
		"holds -2":                    {sums, floatTensor("a.counts", []float32{-2}, 1)},
		"holds +Inf":                  {sums, floatTensor("a.counts", []float32{0.5}, 1)},
		"reading the importance":      {floatTensor("a.in_sum2", []float32{1}, 2), counts},
	} {
		_, err := quant.NewImportance(nil, tensors)
		errorSays(t, err, want)
	}
}

func TestProvenanceOfBareDat(t *testing.T) {
	importance, err := readDat(datEntries(datEntry{"a.weight", 0, []float32{1}}))
	noError(t, err)
	var got []any
	for _, value := range importance.Provenance(strings.Repeat("é", 100)) {
		got = append(got, value)
	}
	if want := []any{strings.Repeat("é", 63), uint32(1)}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// FuzzReadImportance holds that a matrix which passes the checks can be used.
func FuzzReadImportance(f *testing.F) {
	f.Add(datEntries(datEntry{"a.weight", 3, scattered(32, 17, 0)}))
	f.Add(append(datEntries(datEntry{"b", 0, []float32{1}}, datEntry{"a.weight", 1, scattered(32, 5, 0)}), datTrailer(2, "t")...))
	f.Fuzz(func(t *testing.T, file []byte) {
		importance, err := readDat(file)
		if err != nil {
			return
		}
		model := []tensor.Tensor{described(t, "a.weight F32 2 32")}
		choices, err := quant.Mix("Q4_0").Choose(nil, model, quant.Options{Importance: importance})
		if err != nil {
			errorSays(t, err, "made for another model")
			return
		}
		noError(t, choices[0].Encoder.Encode(make([]byte, 36), make([]float32, 64), 0))
	})
}
