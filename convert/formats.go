package convert

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/decant/decant/tensor"
)

const (
	safetensorsFormat = "safetensors"
	ggufFormat        = "gguf"
	pickleFormat      = "pickle"
	onnxFormat        = "onnx"
	mlxFormat         = "mlx"
)

// formats lists those with the surest signatures first, since the first to
// recognize a file reads it.
func (o *Options) formats() []Format {
	return slices.Concat(o.Formats, []Format{
		{Name: ggufFormat, Extension: ".gguf", Reader: ggufReader{}, Writer: ggufWriter{}, parseType: parseMix, typeInName: true},
		{Name: safetensorsFormat, Extension: ".safetensors", Reader: safetensorsReader{}, Writer: safetensorsWriter{}, parseType: parseFloatType, writesFolders: true},
		{Name: pickleFormat, Reader: pickleReader{}},
		{Name: onnxFormat, Reader: onnxReader{}},
		{Name: mlxFormat, Writer: mlxWriter{}, parseType: parseMLXType},
	})
}

// A Format is a kind of file that can be read, written or both.
type Format struct {
	Name      string // for Options.To, in lower case
	Extension string // of an output file, with its dot; "" if the output is a folder
	Reader    Reader
	Writer    Writer

	parseType     func(name string) (string, error)
	typeInName    bool // a default name always says the type
	writesFolders bool // given a folder, it lays out a model there
}

// names reports whether path is that of a file in this format.
func (f *Format) names(path string) bool {
	return f.Extension != "" && strings.EqualFold(filepath.Ext(path), f.Extension)
}

// A Reader opens the files of one format.
type Reader interface {
	// Recognize reports whether a file is in this format, by its content. It
	// claims a damaged file too, so that Read can say what is wrong.
	Recognize(r io.ReaderAt, size int64) bool

	// Read lists a file's tensors without reading their values. The file stays
	// open for as long as they are used. A tensor that cannot be read is listed
	// all the same, with its Err set.
	Read(ctx context.Context, in Input) (*Model, error)
}

// An Input is a file for a Reader.
type Input struct {
	io.ReaderAt
	Size int64

	name   string
	opener *opener
}

// A Writer lays out the files of one format. It writes nothing: the pipeline
// fills the files that it plans, in parallel and atomically.
type Writer interface {
	// Plan returns one Output for each of the job's Options.Types, or one if
	// there are none. It makes every check that needs no tensor data.
	Plan(ctx context.Context, job *Job) ([]Output, error)
}

// A Job is one model to be written.
type Job struct {
	Model   *Model
	Options Options

	naming naming
}

// Path returns where the output of a type goes. The type may be "".
func (j *Job) Path(typeName string) string { return j.naming.path(typeName) }

// An Output is a model in one type: a file, a set of files or a folder.
type Output struct {
	Type string
	// Files appear in this order, so the one that a loader looks for goes last.
	Files []File

	// owns recognizes the weights of an earlier output here, in any sharding.
	owns      func(name string) bool
	fallbacks []Fallback
}

// A File is the plan of one file. Bytes that it does not account for are zero.
type File struct {
	// Name is relative to the output if that is a folder, and otherwise to the
	// folder that holds it. If it is "", the file is the output itself.
	Name   string
	Size   int64
	Header []byte // the start of the file
	Parts  []Part

	isCompanion bool // its Part is not a weight, but the contents of a file
}

// A Part is a tensor's place in a file. Parts that share a Tensor pointer share
// one reading of it, and one encoding if their Encoders are equal too.
type Part struct {
	Offset  int64
	Tensor  *tensor.Tensor
	Encoder tensor.Encoder // nil to copy the bytes

	storedAs tensor.DType
}

// fileOf plans a file in which each of parts is stored as the tensor that was laid out for it.
func fileOf(name string, layout tensor.Layout, stored []tensor.Tensor, parts []Part) File {
	for i := range parts {
		parts[i].Offset, parts[i].storedAs = layout.Offsets[i], stored[i].DType
	}
	return File{Name: name, Size: layout.Size, Header: layout.Header, Parts: parts}
}
