package gguf_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/decant/decant/gguf"
	"github.com/decant/decant/tensor"
)

func Example() {
	file := &gguf.File{Tensors: []tensor.Tensor{
		{Name: "output_norm.weight", DType: tensor.F32, Shape: tensor.Shape{4}, Data: bytes.NewReader(make([]byte, 16))},
	}}
	file.Metadata.Set("general.architecture", "llama")
	file.Metadata.Set("llama.block_count", uint32(22))
	var stored bytes.Buffer
	if err := gguf.Write(&stored, file); err != nil {
		log.Fatal(err)
	}

	file, err := gguf.Read(bytes.NewReader(stored.Bytes()), int64(stored.Len()))
	if err != nil {
		log.Fatal(err)
	}
	layers, _ := file.Metadata.Uint(file.Metadata.Text("general.architecture") + ".block_count")
	fmt.Println(layers, file.Tensors[0].Name, file.Tensors[0].Shape)
	// Output: 22 output_norm.weight [4]
}
