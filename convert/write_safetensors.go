package convert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/decant/decant/internal/family"
	"github.com/decant/decant/internal/floats"
	"github.com/decant/decant/internal/jsonfile"
	"github.com/decant/decant/internal/source"
	"github.com/decant/decant/internal/stream"
	"github.com/decant/decant/internal/words"
	"github.com/decant/decant/safetensors"
	"github.com/decant/decant/tensor"
)

const defaultShardSize = 5_000_000_000

// torchNames holds the types that values can be cast to, as a config spells them.
var torchNames = map[tensor.DType]string{tensor.F32: "float32", tensor.F16: "float16", tensor.BF16: "bfloat16"}

func parseFloatType(name string) (string, error) {
	for dtype, torchName := range torchNames {
		if strings.EqualFold(name, string(dtype)) || strings.EqualFold(name, torchName) || strings.EqualFold(name, strings.Replace(string(dtype), "F", "FP", 1)) {
			return string(dtype), nil
		}
	}
	return "", fmt.Errorf("safetensors takes --type f32, f16 or bf16, not %q; `decant types` lists those of GGUF", name)
}

func isFloatType(name string) bool {
	_, err := parseFloatType(name)
	return err == nil
}

// typesOrDefault gives one type, "", if none was asked for.
func (j *Job) typesOrDefault() []string {
	if len(j.Options.Types) == 0 {
		return []string{""}
	}
	return j.Options.Types
}

type safetensorsWriter struct{}

func (safetensorsWriter) Plan(_ context.Context, job *Job) ([]Output, error) {
	m := job.Model
	if err := m.leaveGGUF(job.Options.Selection.SkipUnsupported); err != nil {
		return nil, err
	}
	return job.planFolders("pt", func(typeName string) (stored []tensor.Tensor, parts []Part, err error) {
		dtype := tensor.DType(typeName)
		for i, t := range m.Tensors {
			part := Part{Tensor: &m.Tensors[i]}
			if dtype != "" && t.DType != dtype && t.DType.IsFloat() {
				if !stream.CanDecode(t.DType) {
					return nil, nil, tensor.Errorf(t.Name, "%s values cannot be cast; leave out --type to copy them", t.DType)
				}
				t.DType, part.Encoder = dtype, floats.Encoder(dtype)
			}
			stored, parts = append(stored, t), append(parts, part)
		}
		if job.naming.isFolder {
			err = m.setConfigType(dtype)
		}
		return stored, parts, err
	})
}

// leaveGGUF turns a GGUF source back into what transformers holds.
func (m *Model) leaveGGUF(skipUnsupported bool) error {
	if m.Format != ggufFormat {
		return nil
	}
	for i, t := range m.Tensors {
		if m.Tensors[i] = stream.Dequantized(t); m.Tensors[i].DType.IsQuantized() {
			m.Tensors[i].Err = fmt.Errorf("%s cannot be dequantized", t.DType)
		}
	}
	if err := m.dropUnsupported(skipUnsupported); err != nil {
		return err
	}
	restored, err := family.FromGGUF(m.GGUF, m.Tensors)
	if errors.Is(err, family.ErrNoFamily) {
		m.log.Warnf("%v, so they keep their GGUF names and layouts", err)
		return nil
	} else if err != nil {
		return err
	}
	m.Tensors = restored.Tensors
	m.log.addAll(restored.Warnings, restored.Notes)
	if m.home == nil || !m.home.Has(configName) {
		m.replace(configName, restored.Config)
	}
	return nil
}

// setConfigType keeps a config from naming a type that the weights have left,
// since loaders would cast them back to it.
func (m *Model) setConfigType(dtype tensor.DType) error {
	if torchNames[dtype] == "" || m.home == nil && m.Format != ggufFormat {
		return nil
	}
	return m.editConfig(func(config jsonfile.Object) (_ jsonfile.Object, err error) {
		for _, key := range []string{"dtype", "torch_dtype"} {
			if config.Get(key) != nil && err == nil {
				config, err = config.Set(key, torchNames[dtype])
			}
		}
		return config, err
	})
}

// planFolders plans a safetensors file or folder for each type. store says how
// the tensors are stored in a type, and may change the model's config to match.
func (j *Job) planFolders(framework string, store func(typeName string) ([]tensor.Tensor, []Part, error)) (outputs []Output, err error) {
	m := j.Model
	metadata := make(map[string]string)
	maps.Copy(metadata, m.Metadata)
	metadata["format"] = framework
	maps.Copy(metadata, j.Options.Metadata)
	var companions []string
	var carried *source.Place
	if j.naming.isFolder {
		if companions, err = m.companionNames(); err != nil {
			return nil, err
		}
		carried = m.home
	}
	for _, name := range m.submodulesNotIn(carried) {
		m.log.Warnf("%s is a part of this model, and is not in the output; convert it by itself", words.Escape(name))
	}
	folder := m.Folder
	for _, typeName := range j.typesOrDefault() {
		m.Folder = folder
		stored, parts, err := store(typeName)
		if err != nil {
			return nil, err
		}
		out := Output{Type: typeName}
		whole := &safetensors.File{Metadata: metadata, Tensors: stored}
		if j.naming.isFolder {
			if out.Files, err = m.companions(companions); err == nil {
				err = out.addShards(m.weightsStem(), whole, parts, cmp.Or(j.Options.MaxShardSize, defaultShardSize))
			}
		} else {
			err = out.addSafetensors("", whole, parts)
		}
		if err != nil {
			return nil, err
		}
		outputs = append(outputs, out)
	}
	return outputs, nil
}

// weightsStem is the name under which the model's own library looks for weights.
func (m *Model) weightsStem() string {
	switch {
	case m.isAdapter():
		return "adapter_model"
	case strings.HasPrefix(m.weights.Name, "diffusion_pytorch_model"):
		return "diffusion_pytorch_model"
	}
	return "model"
}

var safetensorsSuffix = regexp.MustCompile(`^((-\d{5,}-of-\d{5,})?\.safetensors|\.safetensors\.index\.json)$`)

func (out *Output) addShards(stem string, whole *safetensors.File, parts []Part, maxBytes int64) error {
	out.owns = func(name string) bool {
		suffix, ok := strings.CutPrefix(name, stem)
		return ok && safetensorsSuffix.MatchString(suffix)
	}
	groups := tensor.Shards(whole.Tensors, maxBytes)
	if len(groups) == 1 {
		return out.addSafetensors(stem+".safetensors", whole, parts)
	}
	shards := make(map[string]*safetensors.File)
	for i, group := range groups {
		name := fmt.Sprintf("%s-%05d-of-%05d.safetensors", stem, i+1, len(groups))
		shards[name] = &safetensors.File{Metadata: whole.Metadata, Tensors: group}
		if err := out.addSafetensors(name, shards[name], parts[:len(group)]); err != nil {
			return err
		}
		parts = parts[len(group):]
	}
	index := safetensors.Index(shards)
	out.Files = append(out.Files, File{Name: stem + ".safetensors.index.json", Size: int64(len(index)), Header: index})
	return nil
}

func (out *Output) addSafetensors(name string, file *safetensors.File, parts []Part) error {
	layout, err := file.Layout()
	if err == nil {
		out.Files = append(out.Files, fileOf(name, layout, file.Tensors, parts))
	}
	return err
}
