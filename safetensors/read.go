package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/decant/decant/internal/lazy"
	"github.com/decant/decant/tensor"
)

// No honest description of a tensor comes near this.
const maxEntryBytes = 64 << 10

// Read reads the header of a safetensors file and checks it by the format's
// rules: no repeated names, and no holes or overlaps in the data. The tensors
// come in the order of their data, and read from r, which must stay open.
func Read(r io.ReaderAt, size int64) (*File, error) {
	header, err := readHeader(r, size)
	if err != nil {
		return nil, err
	}
	file := new(File)
	placed, err := parseHeader(header, &file.Metadata)
	if err == nil {
		start := int64(8 + len(header))
		file.Tensors, err = locate(placed, io.NewSectionReader(r, start, size-start))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrFormat, err)
	}
	return file, nil
}

func readHeader(r io.ReaderAt, size int64) ([]byte, error) {
	var prefix [8]byte
	if size < int64(len(prefix)) {
		return nil, fmt.Errorf("%w: it is truncated, with only %d bytes", ErrFormat, size)
	}
	if err := lazy.ReadFull(r, prefix[:], 0); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(prefix[:])
	if length > maxHeaderBytes {
		return nil, fmt.Errorf("%w: its header claims %d bytes, over the limit of 100 MB", ErrFormat, length)
	}
	if int64(length) > size-8 {
		return nil, fmt.Errorf("%w: it is truncated: the header alone claims %d bytes of its %d; download it again", ErrFormat, length, size)
	}
	header := make([]byte, length)
	return header, lazy.ReadFull(r, header, 8)
}

type placedTensor struct {
	tensor.Tensor
	begin, end int64
}

func parseHeader(header []byte, metadata *map[string]string) ([]placedTensor, error) {
	if !utf8.Valid(header) || !json.Valid(header) {
		return nil, errors.New("its header is not JSON in UTF-8")
	}
	var placed []placedTensor
	err := eachMember(header, func(name string, value []byte) error {
		if name == metadataKey {
			return parseMetadata(value, metadata)
		}
		t, err := parseEntry(name, value)
		placed = append(placed, t)
		return err
	})
	return placed, err
}

// eachMember walks a valid JSON object. Unlike json.Unmarshal it notices a
// repeated key, which two readers could resolve differently.
func eachMember(object []byte, visit func(key string, value []byte) error) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if first, err := decoder.Token(); err != nil || first != json.Delim('{') {
		return fmt.Errorf("its header has %.20q where an object should be", object)
	}
	seen := make(map[string]bool)
	var value json.RawMessage
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		if seen[key] {
			return fmt.Errorf("key %.200q appears twice", key)
		}
		if seen[key] = true; len(seen) > maxTensors {
			return fmt.Errorf("its header has more keys than the limit of %d", maxTensors)
		}
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

func parseMetadata(object []byte, metadata *map[string]string) error {
	if string(object) == "null" {
		return nil
	}
	*metadata = make(map[string]string)
	return eachMember(object, func(key string, value []byte) error {
		var text string
		if value[0] != '"' || json.Unmarshal(value, &text) != nil {
			return fmt.Errorf("the value of metadata key %.200q is not a string", key)
		}
		(*metadata)[key] = text
		return nil
	})
}

func parseEntry(name string, object []byte) (t placedTensor, err error) {
	if len(object) > maxEntryBytes {
		return t, tensor.Errorf(name, "its description is over the limit of %d bytes", maxEntryBytes)
	}
	var e entry
	fields := map[string]any{"dtype": &e.DType, "shape": &e.Shape, "data_offsets": &e.Offsets}
	err = eachMember(object, func(key string, value []byte) error {
		if field, known := fields[key]; known && (bytes.Contains(value, []byte("null")) || json.Unmarshal(value, field) != nil) {
			return fmt.Errorf("its %s cannot be %.40q", key, value)
		}
		return nil
	})
	if err != nil {
		return t, &tensor.Error{Name: name, Err: err}
	}
	if e.Shape == nil || len(e.Offsets) != 2 {
		return t, tensor.Errorf(name, "it lacks a shape or a pair of data_offsets")
	}
	t = placedTensor{tensor.Tensor{Name: name, DType: e.DType, Shape: e.Shape}, e.Offsets[0], e.Offsets[1]}
	return t, validate(t.Tensor)
}

// locate checks that the tensors tile the data exactly, and points each at its part.
func locate(placed []placedTensor, data *io.SectionReader) ([]tensor.Tensor, error) {
	slices.SortStableFunc(placed, func(a, b placedTensor) int {
		return cmp.Or(cmp.Compare(a.begin, b.begin), cmp.Compare(a.end, b.end))
	})
	tensors := make([]tensor.Tensor, len(placed))
	var at int64
	for i, t := range placed {
		switch {
		case t.begin < at:
			return nil, tensor.Errorf(t.Name, "it starts at %d, and overlaps the data before %d", t.begin, at)
		case t.begin > at:
			return nil, tensor.Errorf(t.Name, "it starts at %d, leaving a hole after %d", t.begin, at)
		case t.end != at+t.Size():
			return nil, tensor.Errorf(t.Name, "%s %v takes %d bytes, but its offsets are %d to %d", t.DType, t.Shape, t.Size(), t.begin, t.end)
		case t.end > data.Size():
			return nil, tensor.Errorf(t.Name, "the file is truncated: it ends %d bytes before this tensor does; download it again", t.end-data.Size())
		}
		t.Data = io.NewSectionReader(data, at, t.Size())
		tensors[i], at = t.Tensor, t.end
	}
	if at != data.Size() {
		return nil, fmt.Errorf("%d bytes follow the last tensor", data.Size()-at)
	}
	return tensors, nil
}
