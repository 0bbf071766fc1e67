package vocab

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes is several times the size of the largest tokenizer.json in use.
const maxFileBytes = 256 << 20

// readFile streams a file to parse, and puts the file's name in the error.
func readFile(folder fs.FS, name string, parse func(*bufio.Reader) error) error {
	info, err := fs.Stat(folder, name)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", name)
	}
	file, err := folder.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	r := bufio.NewReaderSize(io.LimitReader(file, info.Size()), 256<<10)
	switch {
	case info.Size() == 0:
		err = errors.New("the file is empty; download it again")
	case info.Size() > maxFileBytes:
		err = fmt.Errorf("at %d bytes, the file is too large to be a tokenizer", info.Size())
	case startsWith(r, "version https://git-lfs"):
		err = errors.New("this is a Git LFS pointer, not the file itself; run `git lfs pull`")
	default:
		err = parse(r)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func startsWith(r *bufio.Reader, prefix string) bool {
	head, _ := r.Peek(len(prefix)) // the next read meets the same error
	return bytes.Equal(head, []byte(prefix))
}

// asUTF8 drops a byte order mark, and decodes UTF-16 if the mark says so.
func asUTF8(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// eachLine calls visit with every line of a text, without its ending.
func eachLine(r io.Reader, visit func(line string) error) error {
	lines := bufio.NewScanner(asUTF8(r))
	for n := 1; lines.Scan(); n++ {
		if err := visit(lines.Text()); err != nil {
			return fmt.Errorf("line %d: %w", n, err)
		}
	}
	return lines.Err()
}
