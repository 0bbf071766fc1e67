package safetensors_test

import (
	"fmt"
	"log"
	"os"

	"github.com/decant/decant/safetensors"
)

func ExampleRead() {
	stored, err := os.Open("testdata/sample.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	defer stored.Close()
	info, err := stored.Stat()
	if err != nil {
		log.Print(err)
		return
	}
	file, err := safetensors.Read(stored, info.Size())
	if err != nil {
		log.Print(err)
		return
	}
	for _, t := range file.Tensors {
		fmt.Println(t.Name, t.DType, t.Shape, t.Size())
	}
	// Output:
	// scalar I64 [] 8
	// empty F32 [0 4] 0
	// café <&> BF16 [2 3] 12
	// bytes U8 [3] 3
}
