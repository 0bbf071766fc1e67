package torch_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/decant/decant/pickle/torch"
)

func ExampleOpen() {
	file, err := os.Open("testdata/training.pt")
	if err != nil {
		log.Fatal(err)
	}
	info, err := file.Stat()
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	checkpoint, err := torch.Open(ctx, file, info.Size(), torch.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("selected", checkpoint.Key, "and left out", checkpoint.LeftOut)

	weight := checkpoint.Tensors[0]
	data, err := io.ReadAll(io.NewSectionReader(weight.Data, 0, weight.Size()))
	if err != nil {
		log.Fatal(err)
	}
	if err := checkpoint.Check(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(weight.Name, weight.DType, weight.Shape, len(data), "bytes")

	checkpoint.Close()
	file.Close()
	// Output:
	// selected model and left out [optimizer]
	// 0.weight F32 [4 3] 48 bytes
}
