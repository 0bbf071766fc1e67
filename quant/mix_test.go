package quant_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/decant/decant/quant"
	"github.com/decant/decant/tensor"
)

// The characters that testdata/make_mixes.py writes.
var typeLetters = map[tensor.DType]string{
	"F32": "F", "F16": "H", "BF16": "B", "Q2_K": "2", "Q3_K": "3", "Q4_K": "4", "Q5_K": "5", "Q6_K": "6",
	"Q8_0": "8", "Q4_0": "a", "Q4_1": "b", "Q5_0": "c", "Q5_1": "d", "IQ4_NL": "n", "IQ4_XS": "x",
}

type goldenModel struct {
	label    string
	metadata quant.Metadata
	tensors  []tensor.Tensor
	runs     map[string]string
}

func goldenModels(t *testing.T) []goldenModel {
	t.Helper()
	file, err := os.ReadFile("testdata/mixes.jsonl")
	noError(t, err)
	var models []goldenModel
	for text := range bytes.Lines(file) {
		var line struct {
			Model, Run, Types string
			Metadata          quant.Metadata
			Tensors           []string
		}
		noError(t, json.Unmarshal(text, &line))
		if line.Run != "" {
			models[len(models)-1].runs[line.Run] = line.Types
			continue
		}
		model := goldenModel{label: line.Model, metadata: line.Metadata, runs: map[string]string{}}
		for key, value := range line.Metadata {
			switch value := value.(type) {
			case float64:
				model.metadata[key] = uint32(value)
			case []any:
				var numbers []int32
				for _, number := range value {
					numbers = append(numbers, int32(number.(float64)))
				}
				model.metadata[key] = numbers
			}
		}
		for _, description := range line.Tensors {
			model.tensors = append(model.tensors, described(t, description))
		}
		models = append(models, model)
	}
	return models
}

// described parses "NAME TYPE DIM...".
func described(t *testing.T, description string) tensor.Tensor {
	t.Helper()
	words := strings.Fields(description)
	described := tensor.Tensor{Name: words[0], DType: tensor.DType(words[1])}
	for _, word := range words[2:] {
		dim, err := strconv.ParseInt(word, 10, 64)
		noError(t, err)
		described.Shape = append(described.Shape, dim)
	}
	return described
}

// parseRun parses llama-quantize's flags and type.
func parseRun(t *testing.T, run string, model goldenModel) (quant.Mix, quant.Options) {
	t.Helper()
	var opts quant.Options
	words := strings.Fields(run)
	for ; len(words) > 1; words = words[1:] {
		var err error
		switch words[0] {
		case "--pure":
			opts.Pure = true
		case "--leave-output-tensor":
			opts.LeaveOutputTensor = true
		case "--output-tensor-type":
			opts.OutputTensorType, err = quant.ParseType(words[1])
		case "--token-embedding-type":
			opts.TokenEmbeddingType, err = quant.ParseType(words[1])
		case "--tensor-type":
			var override quant.TensorType
			override, err = quant.ParseTensorType(words[1])
			opts.TensorTypes = append(opts.TensorTypes, override)
		case "--imatrix":
			first := model.tensors[0]
			opts.Importance, err = readDat(datEntries(datEntry{first.Name, 1, make([]float32, first.Shape.Row())}))
		}
		noError(t, err)
	}
	mix, err := quant.ParseMix(words[0])
	noError(t, err)
	return mix, opts
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorSays(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one that says %q", err, want)
	}
}

func TestChooseAsLlamaQuantize(t *testing.T) {
	for _, model := range goldenModels(t) {
		t.Run(model.label, func(t *testing.T) {
			if !slices.IsSortedFunc(model.tensors, func(a, b tensor.Tensor) int { return quant.CompareNames(a.Name, b.Name) }) {
				t.Error("CompareNames disagrees with llama-quantize's order")
			}
			reversed := slices.Clone(model.tensors)
			slices.Reverse(reversed)
			for run, want := range model.runs {
				mix, opts := parseRun(t, run, model)
				choices, err := mix.Choose(model.metadata, reversed, opts)
				noError(t, err)
				var got strings.Builder
				for i, choice := range slices.Backward(choices) {
					got.WriteString(typeLetters[choice.Type])
					stored := reversed[i]
					stored.DType = choice.Type
					noError(t, stored.Validate())
				}
				if refused := want == ""; !refused && got.String() != want {
					t.Errorf("%s:\n got %s\nwant %s", run, &got, want)
				}
			}
		})
	}
}

func TestBitsAreThoseOfLlama3(t *testing.T) {
	models := goldenModels(t)
	model := models[slices.IndexFunc(models, func(m goldenModel) bool { return m.label == "Llama 3 8B" })]
	for _, mix := range quant.Mixes() {
		choices, err := mix.Choose(model.metadata, model.tensors, quant.Options{})
		noError(t, err)
		var size, weights int64
		for i, choice := range choices {
			size += choice.Type.Size(model.tensors[i].Shape.Len())
			weights += model.tensors[i].Shape.Len()
		}
		if bits := 8 * float64(size) / float64(weights); math.Abs(bits-mix.Bits()) > 0.01 {
			t.Errorf("%s takes %.3f bits a weight, and claims %v", mix, bits, mix.Bits())
		}
	}
}

func TestChoiceExplainsItself(t *testing.T) {
	for description, want := range map[string]quant.Choice{
		"a.weight F16 2 256":  {Type: "Q4_K", Wanted: "Q4_K"},
		"a.weight Q4_K 2 256": {Type: "Q4_K", Wanted: "Q4_K"},
		"a.weight F16 2 576":  {Type: "Q5_0", Wanted: "Q4_K", Reason: "rows of 576 values do not divide into blocks of 256"},
		"a.weight F32 2 48":   {Type: "F16", Wanted: "Q4_K", Reason: "rows of 48 values do not divide into blocks of 32"},
		"a.weight BF16 256":   {Type: "BF16", Wanted: "BF16", Exempt: true},
		"a.weight F16 0 256":  {Type: "F16", Wanted: "F16", Exempt: true},
		"a.weight I32 2 256":  {Type: "I32", Wanted: "I32", Exempt: true},
		"a.weight F32":        {Type: "F32", Wanted: "F32", Exempt: true},
	} {
		source := described(t, description)
		choices, err := quant.Mix("Q4_K_M").Choose(nil, []tensor.Tensor{source}, quant.Options{})
		noError(t, err)
		got := choices[0]
		if (got.Encoder == nil) != (got.Type == source.DType) {
			t.Errorf("%s to %s: got encoder %v", description, got.Type, got.Encoder)
		}
		if got.Encoder = nil; got != want {
			t.Errorf("%s: got %+v, want %+v", description, got, want)
		}
	}
}

func TestRequantizing(t *testing.T) {
	choose := func(mix quant.Mix, description string, allow bool) error {
		_, err := mix.Choose(nil, []tensor.Tensor{described(t, description)}, quant.Options{AllowRequantize: allow})
		return err
	}
	for _, mix := range []quant.Mix{"Q4_K_M", "F16"} {
		if err := choose(mix, "a.weight Q8_0 2 256", false); !errors.Is(err, quant.ErrRequantize) {
			t.Errorf("Q8_0 to %s: got %v, want ErrRequantize", mix, err)
		}
		noError(t, choose(mix, "a.weight Q8_0 2 256", true))
		errorSays(t, choose(mix, "a.weight IQ2_S 2 256", true), `"a.weight": IQ2_S values cannot be decoded`)
	}
	errorSays(t, choose("Q9", "a.weight F16 2 256", false), "unknown mix")
}

func TestParseMix(t *testing.T) {
	for name, want := range map[string]quant.Mix{
		"q4_k_m": "Q4_K_M", "Q3_K": "Q3_K_M", "q4_K": "Q4_K_M", "Q5_K": "Q5_K_M", "bf16": "BF16", "15": "Q4_K_M", "0": "F32",
	} {
		if got, err := quant.ParseMix(name); got != want || err != nil {
			t.Errorf("ParseMix(%q) = %q, %v; want %q", name, got, err, want)
		}
	}
	for _, name := range []string{"", "Q4", "IQ2_XS", "4"} {
		_, err := quant.ParseMix(name)
		errorSays(t, err, "choose from F32, BF16")
	}
}

func TestParseTensorTypeRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"attn_v":        "not PATTERN=TYPE",
		"=q8_0":         "not PATTERN=TYPE",
		"attn_v=":       "not PATTERN=TYPE",
		"attn_(v=q8_0":  "missing closing )",
		"attn_v=q4_k_m": "Q5_0, Q4_K, IQ4_NL",
	} {
		_, err := quant.ParseTensorType(text)
		errorSays(t, err, want)
	}
}
