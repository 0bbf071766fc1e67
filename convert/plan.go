package convert

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/decant/decant/internal/output"
	"github.com/decant/decant/internal/source"
	"github.com/decant/decant/internal/stream"
	"github.com/decant/decant/internal/words"
	"github.com/decant/decant/tensor"
)

// A target is an Output, held against what is on the disk.
type target struct {
	output.Target
	files  []File // this run's share
	report Written
}

// place decides what is to be written and replaced, and whether it can be.
func (j *Job) place(outputs []Output) ([]*target, error) {
	targets := make([]*target, len(outputs))
	var needed int64
	for i, out := range outputs {
		t, err := j.newTarget(out, i)
		if err == nil {
			err = j.survey(t, out)
		}
		if err != nil {
			return nil, err
		}
		if targets[i] = t; t.report.Status == Planned {
			needed += t.report.Size
		}
	}
	if needed > 0 {
		if free, known := output.FreeSpace(targets[0].Dir); known && needed > free {
			problem := fmt.Errorf("there is not enough space: the output takes %s, and %s has %s free", words.Size(needed), targets[0].Dir, words.Size(free))
			if !j.Options.DryRun {
				return nil, problem
			}
			j.Model.log.Warnf("%v", problem)
		}
	}
	return targets, nil
}

// newTarget takes this run's share of an output's files. Shards are dealt out
// in turn, and the last share has the rest, such as the index.
func (j *Job) newTarget(out Output, turn int) (*target, error) {
	opts := &j.Options
	t := &target{report: Written{Path: j.Path(out.Type), Format: j.naming.format.Name, Type: out.Type, Status: Planned, Fallbacks: out.fallbacks}}
	t.Dir, t.Name = j.naming.split(out.Type)
	t.Sync = !opts.NoSync
	if opts.Parts > 1 {
		t.Share = fmt.Sprintf("%dof%d", opts.Part, opts.Parts)
	} else {
		t.Owns = out.owns
	}
	for i := range out.Files {
		file := &out.Files[i]
		file.Name = filepath.FromSlash(cmp.Or(file.Name, t.Name))
		if err := file.validate(); err != nil {
			return nil, err
		}
		share := opts.Parts
		if file.holdsWeights() {
			share, turn = turn%max(opts.Parts, 1)+1, turn+1
		}
		if opts.Parts <= 1 || share == opts.Part {
			t.files, t.Files = append(t.files, *file), append(t.Files, output.Entry{Name: file.Name, Size: file.Size})
		}
	}
	t.tally()
	return t, nil
}

func (f *File) holdsWeights() bool { return len(f.Parts) > 0 && !f.isCompanion }

// validate holds a Writer to its own plan.
func (f *File) validate() error {
	if !filepath.IsLocal(f.Name) || int64(len(f.Header)) > f.Size {
		return fmt.Errorf("the plan of %q leaves the output's folder, or is shorter than its header", f.Name)
	}
	for _, part := range f.Parts {
		if part.Tensor.Err != nil {
			return &tensor.Error{Name: part.Tensor.Name, Err: part.Tensor.Err}
		}
		size, err := stream.EncodedSize(part.Tensor, part.Encoder)
		if err != nil {
			return err
		}
		if part.Offset < int64(len(f.Header)) || part.Offset+size > f.Size {
			return tensor.Errorf(part.Tensor.Name, "its place is outside the data of %q", f.Name)
		}
	}
	return nil
}

func (t *target) tally() {
	r := &t.report
	r.Files, r.DTypes = []WrittenFile{}, make(map[tensor.DType]int)
	var bytes int64
	for _, file := range t.files {
		r.Files, r.Size = append(r.Files, WrittenFile{Path: output.Join(t.Dir, file.Name), Size: file.Size}), r.Size+file.Size
		if !file.holdsWeights() {
			continue
		}
		for i, part := range file.Parts {
			size, _ := stream.EncodedSize(part.Tensor, part.Encoder) // it has been validated
			r.Tensors, bytes = r.Tensors+1, bytes+size
			if i == 0 || part.Tensor != file.Parts[i-1].Tensor { // or it is the scales of the one before
				r.Parameters += part.Tensor.Shape.Len()
			}
			if part.storedAs != "" {
				r.DTypes[part.storedAs]++
			}
		}
	}
	r.BitsPerWeight = 8 * float64(bytes) / float64(max(r.Parameters, 1))
}

// survey finds what is in the output's way, and deals with it as the options say.
func (j *Job) survey(t *target, out Output) error {
	opts := &j.Options
	if err := j.checkFolder(t); err != nil {
		return err
	}
	stale, err := j.staleFiles(t, out)
	if err != nil {
		return err
	}
	if len(t.files) == 0 {
		j.Model.log.Notef("share %d of %d has no file of %s to write; --max-shard-size makes more", opts.Part, opts.Parts, t.report.Path)
		t.report.Status = Skipped
		return nil
	}
	inTheWay, isWhole := slices.Clone(stale), true
	for _, file := range slices.Backward(t.files) {
		if _, err := os.Lstat(output.Join(t.Dir, file.Name)); err == nil {
			inTheWay = append(inTheWay, file.Name)
		} else {
			isWhole = isWhole && file.isCompanion
		}
	}
	if len(inTheWay) == 0 {
		return nil
	}
	for _, name := range inTheWay {
		if err := j.Model.checkReplaceable(output.Join(t.Dir, name)); err != nil {
			return err
		}
	}
	switch first := output.Join(t.Dir, inTheWay[0]); {
	case opts.SkipExisting && isWhole:
		t.report.Status = Skipped
	case opts.SkipExisting:
		return errorOf(ErrExists, "%s exists, but is not the whole of this output; --force replaces it", first)
	case opts.DryRun && !opts.Force:
		j.Model.log.Warnf("%s exists; --force would replace it", first)
	case !opts.Force:
		return errorOf(ErrExists, "%s exists; --force replaces it, and --skip-existing leaves it", first)
	case opts.Part == opts.Parts:
		t.Replace = inTheWay
	default: // stale files are the last share's to remove
		t.Replace = inTheWay[len(stale):]
	}
	// With its index gone, what is left of the old output looks like no model.
	if i := slices.IndexFunc(t.Replace, func(name string) bool { return strings.HasSuffix(name, ".index.json") }); i > 0 {
		t.Replace[0], t.Replace[i] = t.Replace[i], t.Replace[0]
	}
	return nil
}

func (j *Job) checkFolder(t *target) error {
	if t.Name != "" {
		return nil
	}
	info, err := os.Stat(t.Dir)
	if err != nil {
		return nil // it will be created, or fail to be
	}
	if !info.IsDir() {
		return fmt.Errorf("%s is a file, and this output is a folder; a single file's name ends in .safetensors or .gguf", t.Dir)
	}
	for _, place := range j.Model.places {
		if folder, err := fs.Stat(place.Folder, "."); err == nil && place.HasCompanions() && os.SameFile(folder, info) {
			return fmt.Errorf("the output %s is the input's own folder, which is never changed; give -o another, or a file such as %s",
				t.Dir, output.Join(t.Dir, "model.safetensors"))
		}
	}
	return nil
}

// staleFiles lists the weights of an earlier output that this one would not
// overwrite. It also clears up after a killed run.
func (j *Job) staleFiles(t *target, out Output) ([]string, error) {
	if out.owns == nil {
		return nil, nil
	}
	entries, err := os.ReadDir(t.Dir)
	if err == nil && !j.Options.DryRun {
		var changed bool
		if changed, err = output.Recover(t.Dir, t.Name, t.Share, entries); changed && err == nil {
			entries, err = os.ReadDir(t.Dir)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	planned := make(map[string]bool, len(out.Files))
	for _, file := range out.Files {
		planned[file.Name] = true
	}
	var stale []string
	for _, entry := range entries {
		if name := entry.Name(); out.owns(name) && !planned[name] {
			stale = append(stale, name)
		}
	}
	return stale, nil
}

// checkReplaceable guards what not even --force may touch.
func (m *Model) checkReplaceable(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil // a broken link is replaced like any file
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is a folder or a device, and is never replaced", path)
	case slices.ContainsFunc(m.places, func(place *source.Place) bool { return place.WasRead(info) }):
		return fmt.Errorf("the output %s is the same file as the input, which is never changed; give -o another name", path)
	}
	return nil
}

func describe(targets []*target) []Written {
	outputs := make([]Written, len(targets))
	for i, t := range targets {
		outputs[i] = t.report
	}
	return outputs
}
