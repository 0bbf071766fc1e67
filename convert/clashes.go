package convert

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/decant/decant/quant"
)

// pathKeys gives one key to every spelling of a path, whether or not anything
// is there yet. It remembers the real path of each folder.
type pathKeys map[string]string

func newPathKeys() pathKeys {
	here, _ := os.Getwd() // without it, relative paths still compare with each other
	if resolved, err := filepath.EvalSymlinks(here); err == nil {
		here = resolved
	}
	return pathKeys{".": here}
}

func (k pathKeys) of(path string) string {
	path = filepath.Clean(path)
	key := filepath.Join(k.folder(filepath.Dir(path)), filepath.Base(path))
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		return strings.ToLower(key)
	}
	return key
}

func (k pathKeys) folder(dir string) string {
	if resolved, known := k[dir]; known {
		return resolved
	}
	resolved, err := filepath.EvalSymlinks(dir)
	if parent := filepath.Dir(dir); err != nil && parent != dir {
		resolved = filepath.Join(k.folder(parent), filepath.Base(dir))
	} else if !filepath.IsAbs(resolved) {
		resolved = filepath.Join(k["."], resolved)
	}
	k[dir] = resolved
	return resolved
}

// withoutEarlierOutputs drops what was found in a folder and is, by its name,
// an output of another source there. What is its own output has nothing to do.
func (r *run) withoutEarlierOutputs(tasks []task, keys pathKeys) []task {
	origins := make(map[string]int) // of each output, or for GGUF of all a model's types
	name := func(t task) string { return keys.of(t.naming.path("")) }
	for i, t := range tasks {
		if t.err != nil {
			continue
		}
		if r.format.typeInName {
			if best, taken := origins[name(t)]; !taken || derivation(t) < derivation(tasks[best]) {
				origins[name(t)] = i
			}
			continue
		}
		for _, path := range t.naming.paths(&r.opts) {
			if keys.of(path) != keys.of(t.source) {
				origins[keys.of(path)] = i
			}
		}
	}
	for i, t := range tasks {
		if t.err == nil && t.wasFound && (len(r.opts.Types) == 0 || t.naming.withType) {
			paths := t.naming.paths(&r.opts)
			tasks[i].isDone = len(paths) == 1 && keys.of(paths[0]) == keys.of(t.source)
		}
	}
	return deleteTasks(tasks, func(t task) bool {
		if t.err != nil || !t.wasFound {
			return false
		}
		origin, isOutput := origins[keys.of(t.source)]
		if r.format.typeInName {
			origin = origins[name(t)]
			isOutput = derivation(t) > derivation(tasks[origin]) && filepath.Dir(name(t)) == filepath.Dir(keys.of(t.source))
		}
		if isOutput {
			(&log{source: t.source, notify: r.opts.Message}).Notef("passed over, as an output of %s", tasks[origin].source)
		}
		return isOutput
	})
}

// derivation ranks a model's files by their names: a checkpoint, then a GGUF
// of no stated type, then the types from the most faithful.
func derivation(t task) int {
	if !t.naming.format.names(t.place.File) {
		return 0
	}
	_, stem := t.place.Name()
	_, mix := cutMix(stem)
	return 2 + slices.Index(quant.Mixes(), mix)
}

// failClashes fails the tasks that would write to one path, or over a source.
func (r *run) failClashes(tasks []task, keys pathKeys) {
	sources, writers := make(map[string]int), make(map[string]int)
	for i, t := range tasks {
		sources[keys.of(t.source)] = i
		if !t.wasFound {
			if target, err := filepath.EvalSymlinks(t.source); err == nil {
				sources[keys.of(target)] = i
			}
		}
	}
	clashes := make(map[int]error)
	for i, t := range tasks {
		if t.err != nil {
			continue
		}
		for _, path := range t.naming.paths(&r.opts) {
			key := keys.of(path)
			if other, taken := sources[key]; taken && other != i {
				clashes[i] = fmt.Errorf("its output %s is itself a source, which is never changed; give -o a folder", path)
			} else if other, taken := writers[key]; taken {
				clash := fmt.Errorf("%s and %s would both be written to %s; convert them separately", tasks[other].source, t.source, path)
				clashes[i], clashes[other] = clash, clash
			}
			writers[key] = i
		}
	}
	for i, clash := range clashes {
		closeAll(tasks[i : i+1])
		tasks[i].err = clash
	}
}
