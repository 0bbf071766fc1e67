package convert

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/decant/decant/internal/source"
)

// gather turns a batch into this run's tasks, and settles every output's name
// before anything is written.
func (r *run) gather(ctx context.Context, b Batch) ([]task, error) {
	opts := &r.opts
	severalSources := len(b.Sources) > 1 || b.Recursive || b.Open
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
	tasks = r.resolveClashes(tasks)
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
	if slices.Contains([]string{".pt", ".pth", ".ckpt", ".safetensors", ".gguf"}, strings.ToLower(path.Ext(place.File))) {
		return true
	}
	defer place.CloseFiles()
	file, err := place.Open(place.File)
	if err != nil {
		return source.NamedLikeWeights(place.File)
	}
	return r.opts.recognize(file) != nil || source.NamedLikeWeights(place.File) && source.Diagnose(file) != nil
}

// resolveClashes fails the tasks that would write to one path, or over a
// source. A file that was found where an output belongs is the output of an
// earlier run, and no source.
func (r *run) resolveClashes(tasks []task) []task {
	here, _ := os.Getwd() // without it, relative paths still compare with each other
	key := func(path string) string {
		if !filepath.IsAbs(path) {
			path = filepath.Join(here, path)
		}
		if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
			path = strings.ToLower(path)
		}
		return filepath.Clean(path)
	}
	outputs := func(t task) []string {
		if t.err != nil {
			return nil
		}
		return t.naming.paths(&r.opts)
	}

	isOutput := make(map[string]bool)
	for _, t := range tasks {
		for _, path := range outputs(t) {
			isOutput[key(path)] = true
		}
	}
	tasks = deleteTasks(tasks, func(t task) bool {
		// A file to be cast onto itself is not done yet, and must be refused aloud.
		return t.err == nil && t.wasFound && isOutput[key(t.source)] && (len(r.opts.Types) == 0 || t.naming.withType || key(outputs(t)[0]) != key(t.source))
	})

	sources, writers := make(map[string]int), make(map[string]int)
	for i, t := range tasks {
		sources[key(t.source)] = i
	}
	clashes := make(map[int]error)
	for i, t := range tasks {
		for _, path := range outputs(t) {
			if other, taken := writers[key(path)]; taken {
				clash := fmt.Errorf("%s and %s would both be written to %s; convert them separately", tasks[other].source, t.source, path)
				clashes[i], clashes[other] = clash, clash
			} else if other, taken := sources[key(path)]; taken && other != i {
				clashes[i] = fmt.Errorf("its output %s is itself a source, which is never changed; give -o a folder", path)
			}
			writers[key(path)] = i
		}
	}
	for i, clash := range clashes {
		closeAll(tasks[i : i+1])
		tasks[i].err = clash
	}
	return tasks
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
