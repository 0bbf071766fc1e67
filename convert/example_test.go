package convert_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/decant/decant/convert"
)

func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	ctx, model := context.Background(), "../testdata/tiny-llama"

	opts := convert.Options{Output: filepath.Join(dir, "tiny.gguf"), Types: []string{"Q4_K_M"}}
	result, err := convert.Convert(ctx, model, opts)
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(result.Status, result.Outputs[0].DTypes)

	if v, err := convert.Verify(ctx, model, opts.Output, convert.Options{}); err == nil {
		fmt.Println("verified:", v.OK)
	}
	_, err = convert.Convert(ctx, model, opts)
	fmt.Println("exists:", errors.Is(err, convert.ErrExists))
	// Output:
	// converted map[F32:5 Q4_K:12 Q6_K:3]
	// verified: true
	// exists: true
}

func ExampleOpen() {
	opts := convert.Options{Selection: convert.Selection{Include: []string{"*.0.mlp.*"}}}
	model, err := convert.Open(context.Background(), "../testdata/tiny-llama", opts)
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	for _, t := range model.Tensors {
		fmt.Println(t.Name, t.DType, t.Shape)
	}
	// Output:
	// model.layers.0.mlp.gate_proj.weight BF16 [256 256]
	// model.layers.0.mlp.up_proj.weight BF16 [256 256]
	// model.layers.0.mlp.down_proj.weight BF16 [256 256]
}

func ExampleBatch_Convert() {
	batch := convert.Batch{Sources: []string{"../testdata/tiny-llama", "absent.pt"}}
	err := batch.Convert(context.Background(), convert.Options{DryRun: true}, func(result *convert.Result) {
		fmt.Println(result.Source, result.Status)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// ../testdata/tiny-llama planned
	// absent.pt failed
}
