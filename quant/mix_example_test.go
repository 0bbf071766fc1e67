package quant_test

import (
	"fmt"
	"log"

	"github.com/decant/decant/quant"
	"github.com/decant/decant/tensor"
)

func ExampleMix_Choose() {
	mix, err := quant.ParseMix("q4_k_m")
	if err != nil {
		log.Fatal(err)
	}
	model := quant.Metadata{"general.architecture": "llama", "llama.block_count": uint32(30)}
	tensors := []tensor.Tensor{
		{Name: "blk.0.ffn_norm.weight", DType: tensor.F32, Shape: tensor.Shape{576}},
		{Name: "blk.0.ffn_down.weight", DType: tensor.BF16, Shape: tensor.Shape{576, 1536}},
		{Name: "blk.0.ffn_up.weight", DType: tensor.BF16, Shape: tensor.Shape{1536, 576}},
	}
	choices, err := mix.Choose(model, tensors, quant.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for i, choice := range choices {
		fmt.Println(tensors[i].Name, choice.Type)
		if choice.Type != choice.Wanted {
			fmt.Printf("  not %s: %s\n", choice.Wanted, choice.Reason)
		}
	}
	// Output:
	// blk.0.ffn_norm.weight F32
	// blk.0.ffn_down.weight Q6_K
	// blk.0.ffn_up.weight Q5_0
	//   not Q4_K: rows of 576 values do not divide into blocks of 256
}
