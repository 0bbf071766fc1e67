package convert

import (
	"fmt"
	"strings"

	"github.com/decant/decant/tensor"
)

// torchNames holds the types that values can be cast to, as a config spells them.
var torchNames = map[tensor.DType]string{tensor.F32: "float32", tensor.F16: "float16", tensor.BF16: "bfloat16"}

func parseFloatType(name string) (string, error) {
	for dtype, torchName := range torchNames {
		if strings.EqualFold(name, string(dtype)) || strings.EqualFold(name, torchName) || strings.EqualFold(name, strings.Replace(string(dtype), "F", "FP", 1)) {
			return string(dtype), nil
		}
	}
	return "", fmt.Errorf("safetensors takes --type f32, f16 or bf16, not %q; `decant types` lists those of GGUF", name)
}

func isFloatType(name string) bool {
	_, err := parseFloatType(name)
	return err == nil
}
