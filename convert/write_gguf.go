package convert

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/decant/decant/gguf"
	"github.com/decant/decant/internal/family"
	"github.com/decant/decant/internal/lora"
	"github.com/decant/decant/internal/modelfile"
	"github.com/decant/decant/quant"
	"github.com/decant/decant/tensor"
)

const fileTypeKey = "general.file_type"

type ggufWriter struct{}

// A ggufJob is a model under llama.cpp's names, to be planned in any mix.
type ggufJob struct {
	*Job
	quant quant.Options
	// added is the metadata that follows the file type, as llama-quantize orders it.
	added    gguf.Metadata
	encoders map[storedTensor]tensor.Encoder
}

type storedTensor struct {
	index int
	dtype tensor.DType
}

func (ggufWriter) Plan(ctx context.Context, job *Job) ([]Output, error) {
	g := &ggufJob{Job: job, quant: job.Options.GGUF.Quant, encoders: make(map[storedTensor]tensor.Encoder)}
	g.added = slices.Clone(job.Options.GGUF.OverrideKV)
	for _, key := range slices.Sorted(maps.Keys(job.Options.Metadata)) {
		g.added.Set(key, job.Options.Metadata[key])
	}
	if err := g.readImportance(ctx); err != nil {
		return nil, err
	}
	if err := job.Model.enterGGUF(&job.Options); err != nil {
		return nil, err
	}
	for key := range job.Options.Metadata {
		if old := job.Model.GGUF.Get(key); old != nil && old != any(job.Model.GGUF.Text(key)) {
			return nil, fmt.Errorf("--metadata writes text, and %q is a %T; use --override-kv", key, old)
		}
	}
	mixes, err := g.mixes()
	if err != nil {
		return nil, err
	}
	outputs := make([]Output, len(mixes))
	for i, mix := range mixes {
		var choices []quant.Choice
		if outputs[i], choices, err = g.plan(mix); err != nil {
			return nil, err
		}
		g.explain(mix, choices)
	}
	return outputs, nil
}

// enterGGUF gives the model llama.cpp's names, layouts and order.
func (m *Model) enterGGUF(opts *Options) error {
	if m.Format != ggufFormat {
		translated, err := m.translate(opts)
		if err != nil {
			return err
		}
		m.GGUF, m.Tensors = translated.Metadata, translated.Tensors
		m.log.addAll(translated.Warnings, translated.Notes)
	} else {
		if opts.GGUF.PreTokenizer != "" {
			m.GGUF.Set("tokenizer.ggml.pre", opts.GGUF.PreTokenizer)
		}
		if opts.GGUF.ChatTemplate != "" {
			m.GGUF.Set("tokenizer.chat_template", opts.GGUF.ChatTemplate)
		}
	}
	slices.SortStableFunc(m.Tensors, func(a, b tensor.Tensor) int { return quant.CompareNames(a.Name, b.Name) })
	trimShapes(m.Tensors)
	return nil
}

// trimShapes drops leading dimensions of 1, which ggml does not tell from none.
func trimShapes(tensors []tensor.Tensor) {
	for i := range tensors {
		shape := &tensors[i].Shape
		for len(*shape) > 1 && (*shape)[0] == 1 {
			*shape = (*shape)[1:]
		}
		if len(*shape) == 0 {
			*shape = tensor.Shape{1}
		}
	}
}

func (m *Model) translate(opts *Options) (*family.Model, error) {
	options := family.Options{PreTokenizer: opts.GGUF.PreTokenizer, ChatTemplate: opts.GGUF.ChatTemplate}
	if _, options.Name = m.place.Name(); m.place.HasCompanions() {
		options.Name = m.place.FolderName()
	}
	if !m.isAdapter() {
		return family.ToGGUF(m.Folder, m.Tensors, options)
	}
	if opts.Selection.Config == "" {
		return nil, errors.New("this is a LoRA adapter, not a model; merge it with `decant convert BASE --lora ADAPTER`, " +
			"or add --config BASE to write an adapter for llama.cpp's --lora")
	}
	adapter, err := lora.Read(m.place.Folder, m.Tensors)
	if err != nil {
		return nil, err
	}
	pairs, warnings, err := adapter.Pairs()
	if err != nil {
		return nil, err
	}
	m.log.addAll(warnings, nil)
	return family.AdapterToGGUF(m.Folder, pairs, options)
}

// plan lays out the model in one mix. With no mix, every tensor keeps its type.
func (g *ggufJob) plan(mix quant.Mix) (Output, []quant.Choice, error) {
	m := g.Model
	choices, err := g.choose(mix)
	if err != nil {
		return Output{}, nil, err
	}
	out := Output{Type: string(mix)}
	whole := &gguf.File{Metadata: g.metadata(mix), Tensors: slices.Clone(m.Tensors)}
	parts := make([]Part, len(m.Tensors))
	for i, choice := range choices {
		key := storedTensor{i, choice.Type}
		if g.encoders[key] == nil {
			g.encoders[key] = choice.Encoder
		}
		whole.Tensors[i].DType, parts[i] = choice.Type, Part{Tensor: &m.Tensors[i], Encoder: g.encoders[key]}
		if choice.Reason != "" {
			out.fallbacks = append(out.fallbacks, Fallback{m.Tensors[i].Name, choice.Wanted, choice.Type, choice.Reason})
		}
	}
	name := filepath.Base(g.Path(out.Type))
	if g.Options.GGUF.Modelfile {
		text, err := modelfile.Text(name, whole.Metadata)
		if err != nil {
			return Output{}, nil, err
		}
		out.Files = []File{{Name: strings.TrimSuffix(name, filepath.Ext(name)) + ".Modelfile", Size: int64(len(text)), Header: []byte(text)}}
	}
	err = out.addGGUF(name, whole, parts, g.Options.MaxShardSize)
	return out, choices, err
}

func (g *ggufJob) metadata(mix quant.Mix) gguf.Metadata {
	metadata := slices.Clone(g.Model.GGUF)
	var last gguf.Metadata
	if mix != "" {
		last = gguf.Metadata{{Key: "general.quantization_version", Value: uint32(2)}, {Key: fileTypeKey, Value: mix.FileType()}}
	}
	for _, entry := range slices.Concat(last, g.added) {
		metadata.Delete(entry.Key)
		metadata.Set(entry.Key, entry.Value)
	}
	return metadata
}

var ggufSuffix = regexp.MustCompile(`^-\d{5}-of-\d{5}\.gguf$`)

func (out *Output) addGGUF(name string, whole *gguf.File, parts []Part, maxBytes int64) error {
	stem := strings.TrimSuffix(name, filepath.Ext(name))
	out.owns = func(other string) bool {
		suffix, ok := strings.CutPrefix(other, stem)
		return other == name || ok && ggufSuffix.MatchString(suffix)
	}
	splits, err := whole.Split(maxBytes)
	if err != nil {
		return err
	}
	files := make([]File, len(splits))
	for i, split := range splits {
		layout, err := split.Layout()
		if err != nil {
			return err
		}
		files[i], parts = fileOf(name, layout, split.Tensors, parts[:len(split.Tensors)]), parts[len(split.Tensors):]
		if len(splits) > 1 {
			files[i].Name = fmt.Sprintf("%s-%05d-of-%05d.gguf", stem, i+1, len(splits))
		}
	}
	out.Files = append(out.Files, files...)
	return nil
}

func asMap(metadata gguf.Metadata) quant.Metadata {
	keys := make(quant.Metadata, len(metadata))
	for _, entry := range metadata {
		keys[entry.Key] = entry.Value
	}
	return keys
}
