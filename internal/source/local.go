package source

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
)

var errIrregular = errors.New("it is a pipe or a device, and a checkpoint is read out of order; save it to a file first")

// A localFolder is like os.DirFS, but takes names that are not UTF-8, does not
// wait on a pipe, and remembers what it opened.
type localFolder struct {
	dir    string
	mutex  sync.Mutex
	opened []fs.FileInfo
}

// pathOf does not clean the folder's path, in which ".." may follow a link.
func (l *localFolder) pathOf(name string) string {
	if l.dir == "" || os.IsPathSeparator(l.dir[len(l.dir)-1]) {
		return l.dir + filepath.FromSlash(name)
	}
	return l.dir + string(filepath.Separator) + filepath.FromSlash(name)
}

func (l *localFolder) Stat(name string) (fs.FileInfo, error) {
	if slices.Contains(strings.Split(filepath.ToSlash(name), "/"), "..") || filepath.IsAbs(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	return os.Stat(l.pathOf(name))
}

func (l *localFolder) Open(name string) (fs.File, error) {
	info, err := l.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return nil, errIrregular
	}
	file, err := os.OpenFile(l.pathOf(name), os.O_RDONLY|syscall.O_NONBLOCK, 0) // or Go spends four calls on that flag
	if err != nil {
		return nil, err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.opened = append(l.opened, info)
	return file, nil
}

func (l *localFolder) wasOpened(info fs.FileInfo) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return slices.ContainsFunc(l.opened, func(opened fs.FileInfo) bool { return os.SameFile(opened, info) })
}
