package convert

import (
	"context"
	"errors"
	"fmt"

	"github.com/decant/decant/gguf"
	"github.com/decant/decant/internal/source"
	"github.com/decant/decant/quant"
)

func (g *ggufJob) readImportance(ctx context.Context) error {
	path := g.Options.GGUF.Imatrix
	if path == "" {
		return nil
	}
	place, err := g.Model.locate(ctx, "--imatrix", path)
	if err != nil {
		return err
	}
	if g.quant.Importance, err = readImportance(place); err != nil {
		return fmt.Errorf("--imatrix %s: %w", path, err)
	}
	for key, value := range g.quant.Importance.Provenance(path) {
		g.added.Set(key, value)
	}
	return nil
}

func readImportance(place *source.Place) (*quant.Importance, error) {
	if place.File == "" {
		return nil, errors.New("it is a folder, where a file should be")
	}
	file, err := place.Open(place.File)
	if err != nil {
		return nil, err
	}
	if !(ggufReader{}).Recognize(file, file.Size) {
		if err := source.Diagnose(file); err != nil {
			return nil, err
		}
		return quant.ReadImportance(file, file.Size)
	}
	contents, err := gguf.Read(file, file.Size)
	if err != nil {
		return nil, err
	}
	return quant.NewImportance(contents.Metadata.Map(), contents.Tensors)
}
