package convert_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/decant/decant/convert"
)

// rawWriter writes a folder with each tensor's bytes in a file of its own, and a list of them.
type rawWriter struct{}

func (rawWriter) Plan(_ context.Context, job *convert.Job) ([]convert.Output, error) {
	var files []convert.File
	var list []byte
	for i := range job.Model.Tensors {
		t := &job.Model.Tensors[i]
		name := fmt.Sprintf("%d.raw", i)
		files = append(files, convert.File{Name: name, Size: t.Size(), Parts: []convert.Part{{Tensor: t}}})
		list = fmt.Appendln(list, name, t.Name, t.DType, t.Shape)
	}
	files = append(files, convert.File{Name: "list.txt", Size: int64(len(list)), Header: list})
	return []convert.Output{{Files: files}}, nil
}

// A Writer only plans. Reading, parallel streaming and the atomic commit come with the pipeline.
func ExampleWriter() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)

	_, err := convert.Convert(context.Background(), "../testdata/tiny-llama", convert.Options{
		Formats:   []convert.Format{{Name: "raw", Writer: rawWriter{}}},
		To:        "raw",
		Output:    dir,
		Selection: convert.Selection{Exclude: []string{"*.layers.*"}},
	})
	if err != nil {
		log.Print(err)
		return
	}
	list, _ := os.ReadFile(filepath.Join(dir, "list.txt"))
	norm, _ := os.ReadFile(filepath.Join(dir, "1.raw"))
	fmt.Printf("%s% x\n", list, norm[:4])
	// Output:
	// 0.raw model.embed_tokens.weight BF16 [512 256]
	// 1.raw model.norm.weight BF16 [256]
	// 80 3f 80 3f
}
