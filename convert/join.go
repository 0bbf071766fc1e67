package convert

import (
	"fmt"
	"maps"
	"slices"

	"github.com/decant/decant/gguf"
	"github.com/decant/decant/internal/family"
	"github.com/decant/decant/tensor"
)

// join gives m the tensors of its files, in whichever way they were divided.
func (m *Model) join(shards []*Model) (err error) {
	switch {
	case m.Format == ggufFormat:
		return m.joinGGUF(shards)
	case len(shards) == 1 && m.weights.Homes == nil:
		m.Tensors = shards[0].Tensors
	case m.weights.Parallel:
		parts := make([][]tensor.Tensor, len(shards))
		for i, shard := range shards {
			parts[i] = shard.Tensors
		}
		m.Tensors, err = family.JoinParts(parts)
	default:
		return m.joinShards(shards)
	}
	return err
}

func (m *Model) joinGGUF(shards []*Model) error {
	parts := make([]*gguf.File, len(shards))
	for i, shard := range shards {
		parts[i] = &gguf.File{Metadata: shard.GGUF, Tensors: shard.Tensors}
	}
	if number, count := parts[0].Part(); len(parts) == 1 && count > 1 {
		return fmt.Errorf("this is part %d of %d, and the others are found by name: NAME-00001-of-%05d.gguf and so on", number, count, count)
	}
	whole, err := gguf.Join(parts[0], parts[1:]...)
	if err == nil {
		m.GGUF, m.Tensors = whole.Metadata, whole.Tensors
	}
	return err
}

// joinShards keeps a tensor that the index forgot, as transformers does.
func (m *Model) joinShards(shards []*Model) error {
	homes, found := m.weights.Homes, make(map[string]string)
	for i, shard := range shards {
		file := m.weights.Files[i]
		for _, t := range shard.Tensors {
			if other, twice := found[t.Name]; twice {
				return tensor.Errorf(t.Name, "it is in both %q and %q, so the shards are not of one model", other, file)
			}
			if found[t.Name] = file; t.Tie != "" {
				t.Tie = file + "/" + t.Tie
			}
			m.Tensors = append(m.Tensors, t)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(homes)) {
		if found[name] == "" {
			return tensor.Errorf(name, "%s puts it in %q, but it is missing there; download both again", m.weights.Name, homes[name])
		}
	}
	return nil
}
