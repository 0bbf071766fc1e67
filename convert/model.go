package convert

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/decant/decant/gguf"
	"github.com/decant/decant/internal/source"
	"github.com/decant/decant/pickle/torch"
	"github.com/decant/decant/tensor"
)

// A Model is an open source. Its tensors read from its files, until Close.
type Model struct {
	Tensors []tensor.Tensor
	// Metadata is that of a safetensors file, and GGUF that of a GGUF file.
	Metadata map[string]string
	GGUF     gguf.Metadata
	// Checkpoint is set for a pickle, or the first of several.
	Checkpoint *torch.Checkpoint

	// A Reader leaves the fields from here on to the pipeline.

	Format string   // the name of the format that was read
	Files  []string // the paths of the files that hold the tensors
	Size   int64    // of those files together
	Folder fs.FS    // where the config and the tokenizer would be

	log     *log
	locator *source.Locator
	place   *source.Place
	weights source.Weights
	// home is the place whose other files go with the model, if there is one.
	home       *source.Place
	extraFiles []string // in Folder, but not in home's listing
	isComputed bool     // some weights are merged or dequantized, and rounded to their type
	places     []*source.Place
	checks     []func(context.Context) error
	closers    []io.Closer
}

// Check is to be called after reading the tensors, and before trusting what
// was read. It compares the files' checksums, where they have any, and fails
// if a file has changed since it was opened.
func (m *Model) Check(ctx context.Context) error {
	for _, place := range m.places {
		if err := place.CheckUnchanged(); err != nil {
			return err
		}
	}
	for _, check := range m.checks {
		if err := check(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Close closes the model's files.
func (m *Model) Close() (err error) {
	for _, closer := range m.closers {
		err = errors.Join(err, closer.Close())
	}
	for _, place := range m.places {
		err = errors.Join(err, place.Close())
	}
	m.closers, m.places = nil, nil
	return err
}

// adopt makes m answer for the files of another model.
func (m *Model) adopt(other *Model) {
	m.places = append(m.places, other.places...)
	m.checks = append(m.checks, other.checks...)
	m.closers = append(m.closers, other.closers...)
}

// locate finds a further input, such as an adapter, for as long as m is open.
func (m *Model) locate(ctx context.Context, flag, path string) (*source.Place, error) {
	place, err := m.locator.Locate(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", flag, path, err)
	}
	m.places = append(m.places, place)
	return place, nil
}

// dropUnsupported fails on a tensor that has no values to read, unless told to skip it.
func (m *Model) dropUnsupported(skip bool) error {
	isUnsupported := func(t tensor.Tensor) bool { return t.Err != nil }
	if len(m.Tensors) == 0 {
		return ErrNoTensors
	}
	first := slices.IndexFunc(m.Tensors, isUnsupported)
	if first < 0 {
		return nil
	}
	if !skip {
		t := m.Tensors[first]
		return tensor.Errorf(t.Name, "%w; --skip-unsupported writes the rest", t.Err)
	}
	for _, t := range m.Tensors[first:] {
		if isUnsupported(t) {
			m.log.Warnf("skipped %v", &tensor.Error{Name: t.Name, Err: t.Err})
		}
	}
	if m.Tensors = slices.DeleteFunc(m.Tensors, isUnsupported); len(m.Tensors) == 0 {
		return errors.New("none of its tensors can be converted")
	}
	return nil
}
