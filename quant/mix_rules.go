package quant

import (
	"cmp"
	"slices"

	"github.com/decant/decant/tensor"
)

// rules hold llama-quantize's judgement of which tensors deserve more bits.
// Tensors must be presented in the order of [CompareNames]: a tensor's depth is
// taken to be the number of its kind that the rules have seen, so one that an
// option has taken away shifts the depth of those after it.
type rules struct {
	traits
	recipe
	weighted   bool         // there is an importance matrix
	outputType tensor.DType // the user's, if any
	tied       bool         // the token embeddings serve as the output too
	values     int          // tensors with roleValue in the model

	valuesSeen, downsSeen int
}

func newRules(r recipe, model Metadata, tensors []tensor.Tensor, opts Options) *rules {
	rules := &rules{
		traits: traitsOf(model), recipe: r,
		weighted: opts.Importance != nil, outputType: opts.OutputTensorType, tied: true,
	}
	for _, t := range tensors {
		switch roleOf(t.Name) {
		case roleOutput:
			rules.tied = false
		case roleValue:
			rules.values++
		}
	}
	return rules
}

func (r *rules) next(t tensor.Tensor) tensor.DType {
	switch role := roleOf(t.Name); {
	case role == roleOutput, role == roleEmbedding && r.tied:
		return cmp.Or(r.outputType, r.output(t.Shape.Row()))
	case (role == roleValue || role == roleKey) && r.experts == 8:
		return tensor.Q8_0 // a tiny share of a model like Mixtral
	case role == roleValue:
		dtype := r.value(r.valuesSeen)
		r.valuesSeen++
		if r.is70B && (dtype == tensor.Q3K || dtype == tensor.Q4K) {
			return tensor.Q5K
		}
		return dtype
	case role == roleAttentionOutput:
		return r.attentionOutput()
	case role == roleDown:
		depth := r.downsSeen
		r.downsSeen++
		if layer := layerOf(t.Name); r.experts > 1 && layer >= 0 {
			depth = layer // a layer may have several
		}
		if r.falcon {
			return r.falconDown(depth)
		}
		return r.down(depth)
	}
	return r.base
}

// favoured picks the first and last eighths of n layers, and every third between.
func favoured(depth, n int) bool {
	return depth < n/8 || depth >= 7*n/8 || (depth-n/8)%3 == 2
}

func (r *rules) is(mixes ...Mix) bool { return slices.Contains(mixes, r.mix) }

func (r *rules) output(row int64) tensor.DType {
	if r.falcon || r.base == tensor.Q8_0 || !fitsRow(r.base, row) {
		return tensor.Q8_0
	}
	return tensor.Q6K
}

func (r *rules) value(depth int) tensor.DType {
	switch {
	case r.is("Q4_K_M", "Q5_K_M") && favoured(depth, r.values):
		return tensor.Q6K
	case r.is("Q3_K_L"),
		r.is("Q3_K_M") && depth < 2,
		r.is("Q4_K_S") && depth < 4,
		r.is("IQ4_NL", "IQ4_XS") && r.grouped:
		return tensor.Q5K
	case r.is("Q3_K_M"), r.is("Q2_K") && r.grouped:
		return tensor.Q4K
	case r.is("Q2_K"):
		return tensor.Q3K
	}
	return r.base
}

func (r *rules) down(depth int) tensor.DType {
	early := depth < r.layers/8
	switch {
	case r.is("Q4_K_M", "Q5_K_M") && favoured(depth, r.layers):
		return tensor.Q6K
	case r.is("Q3_K_L"),
		r.is("Q3_K_M") && depth < r.layers/16,
		r.is("Q4_K_S") && early,
		r.is("IQ4_NL", "IQ4_XS") && early && !r.weighted:
		return tensor.Q5K
	case r.is("Q3_K_M"):
		return tensor.Q4K
	case r.is("Q2_K"):
		return tensor.Q3K
	case r.is("Q4_0") && early && r.weighted:
		return tensor.Q4_1
	case r.is("Q5_0") && early && r.weighted:
		return tensor.Q5_1
	}
	return r.base
}

// falconDown is thriftier than down, since ffn_down is a larger share of Falcon.
func (r *rules) falconDown(depth int) tensor.DType {
	earliest := depth < r.layers/16
	switch {
	case r.is("Q3_K_L", "Q4_K_S"):
		return tensor.Q4K
	case r.is("Q3_K_M") && !favoured(depth, r.layers):
		return tensor.Q3K
	case r.is("Q4_K_M") && favoured(depth, r.layers) && !earliest:
		return tensor.Q5K
	}
	return r.down(depth)
}

func (r *rules) attentionOutput() tensor.DType {
	switch {
	case r.falcon:
		if r.is("Q3_K_L") {
			return tensor.Q4K
		}
	case r.experts == 8:
		if r.is("Q2_K", "Q3_K_S", "Q3_K_M", "Q4_K_S", "Q4_K_M", "IQ4_NL", "IQ4_XS") {
			return tensor.Q5K
		}
	case r.is("Q2_K"):
		return tensor.Q3K
	case r.is("Q3_K_M"):
		return tensor.Q4K
	case r.is("Q3_K_L"):
		return tensor.Q5K
	}
	return r.base
}
