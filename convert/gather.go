package convert

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/decant/decant/internal/source"
)

// gather turns a batch into this run's tasks, and settles every output's name
// before anything is written.
func (r *run) gather(ctx context.Context, b Batch) ([]task, error) {
	opts := &r.opts
	severalSources := len(b.Sources) > 1 || b.Recursive || b.AlwaysSeveral
	several := severalSources || opts.severalTypes()
	if several && r.format.names(opts.Output) {
		return nil, errorOf(ErrOptions, "with several sources or types, -o is a folder that receives them, and cannot be %s", opts.Output)
	}
	var tasks []task
	seen := make(map[string]bool)
	for _, src := range b.Sources {
		if seen[src] {
			continue
		}
		seen[src] = true
		if t := r.newTask(ctx, src, several, ""); t.err == nil && b.Recursive && t.place.File == "" {
			tasks = append(tasks, r.search(ctx, t.place)...)
			_ = t.place.Close() // it was only listed
		} else {
			tasks = append(tasks, t)
		}
	}
	if !severalSources {
		return tasks, nil
	}
	paths := newPathKeys()
	tasks = r.withoutEarlierOutputs(tasks, paths)
	r.failClashes(tasks, paths)
	if opts.Parts > 1 {
		i := -1
		tasks = deleteTasks(tasks, func(task) bool { i++; return i%opts.Parts != opts.Part-1 })
	}
	opts.Part, opts.Parts = 0, 0
	return tasks, nil
}

func (r *run) newTask(ctx context.Context, src string, several bool, subfolder string) task {
	t := task{source: src}
	if t.place, t.err = r.locator.Locate(ctx, src); t.err == nil {
		t.naming = nameFor(t.place, r.format, &r.opts, several, subfolder)
	}
	return t
}

// search finds the checkpoints and model folders under a folder.
func (r *run) search(ctx context.Context, root *source.Place) (tasks []task) {
	walk := source.Walk{Models: true}
	if r.opts.Output != "" {
		walk.Skip, _ = os.Stat(r.opts.Output) // if it is not there, there is nothing to skip
	}
	for _, found := range root.Walk(walk) {
		src := root.PathOf(found.Name)
		if found.Name == "." {
			src = root.Path
		}
		if found.Err != nil {
			tasks = append(tasks, task{source: src, err: found.Err})
			continue
		}
		t := r.newTask(ctx, src, true, filepath.FromSlash(path.Dir(found.Name)))
		if t.wasFound = true; t.err != nil || found.IsModel || r.isCheckpoint(t.place) {
			tasks = append(tasks, t)
		} else {
			closeAll([]task{t})
		}
	}
	if len(tasks) == 0 {
		return []task{{source: root.Path, err: errors.New("there is no checkpoint under this folder")}}
	}
	return tasks
}

// isCheckpoint goes by content. But a file that should be a checkpoint by its
// name and is not must be reported, not passed over.
func (r *run) isCheckpoint(place *source.Place) bool {
	extension := path.Ext(strings.TrimSuffix(strings.ToLower(place.File), ".tar"))
	if slices.Contains([]string{".pt", ".pth", ".ckpt", ".safetensors", ".gguf", ".onnx"}, extension) {
		return true
	}
	defer place.CloseFiles()
	file, err := place.Open(place.File)
	if err != nil {
		return source.NamedLikeWeights(place.File)
	}
	if isNamedSo := source.NamedLikeWeights(place.File); r.opts.recognize(file) != nil || isNamedSo && source.Diagnose(file) != nil {
		return true
	} else if isNamedSo {
		(&log{source: place.Path, notify: r.opts.Message}).Warnf("passed over, as it is in no format that can be read")
	}
	return false
}

func deleteTasks(tasks []task, drop func(task) bool) (kept []task) {
	for i, t := range tasks {
		if drop(t) {
			closeAll(tasks[i : i+1])
		} else {
			kept = append(kept, t)
		}
	}
	return kept
}

func closeAll(tasks []task) {
	for _, t := range tasks {
		if t.err == nil {
			_ = t.place.Close() // nothing in it is open
		}
	}
}
