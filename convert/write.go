package convert

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"

	"github.com/decant/decant/internal/lazy"
	"github.com/decant/decant/internal/output"
	"github.com/decant/decant/internal/scratch"
	"github.com/decant/decant/internal/stream"
)

// A draft is a target being written.
type draft struct {
	*target
	*output.Draft
}

// write streams the planned targets in one pass over the source, and commits them.
func (j *Job) write(ctx context.Context, targets []*target, meter *meter) (err error) {
	var drafts []draft
	for _, t := range targets {
		if t.report.Status == Planned {
			t.report.Status = Failed
			drafts = append(drafts, draft{target: t})
		} else if err := j.checksum(ctx, t, func(i int) (*os.File, error) { return os.Open(t.report.Files[i].Path) }); err != nil {
			return err
		}
	}
	for i := range drafts {
		if drafts[i].Draft, err = output.Begin(drafts[i].target.Target); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, drafts[i].Close()) }()
	}
	if err := j.fill(ctx, drafts, meter); err != nil {
		return err
	}
	for _, d := range drafts {
		if err := j.checksum(ctx, d.target, func(i int) (*os.File, error) { return d.File(i).Open() }); err != nil {
			return err
		}
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	for _, d := range drafts {
		if err := d.Commit(); err != nil {
			return err
		}
		d.report.Status = Converted
	}
	return nil
}

func (j *Job) fill(ctx context.Context, drafts []draft, meter *meter) error {
	err := j.stream(ctx, drafts, meter, func(d draft, i int) (io.WriterAt, error) { return d.File(i), nil })
	if err == nil {
		err = j.Model.Check(ctx)
	}
	if err != nil {
		return err
	}
	for _, d := range drafts {
		if err := d.Flush(); err != nil {
			return err
		}
	}
	if j.Options.Verify {
		return j.readBack(ctx, drafts, meter)
	}
	return nil
}

// stream sends every planned byte to the place that open gives for its file.
func (j *Job) stream(ctx context.Context, drafts []draft, meter *meter, open func(d draft, i int) (io.WriterAt, error)) error {
	var schedule stream.Schedule
	for _, d := range drafts {
		for i, file := range d.files {
			to, err := open(d, i)
			if err == nil {
				_, err = to.WriteAt(file.Header, 0)
			}
			if err != nil {
				return err
			}
			for _, part := range file.Parts {
				schedule.Add(part.Tensor, part.Encoder, to, part.Offset)
			}
		}
	}
	meter.expect(schedule.Size())
	return schedule.Run(ctx, j.Options.workers(j.Model.place.IsStreamed()), meter.advance)
}

// readBack computes the output a second time, and compares it with the files.
func (j *Job) readBack(ctx context.Context, drafts []draft, meter *meter) error {
	var files []*os.File
	defer func() {
		for _, file := range files {
			_ = file.Close() // it was only read
		}
	}()
	return j.stream(ctx, drafts, meter, func(d draft, i int) (io.WriterAt, error) {
		file, err := d.File(i).Open()
		files = append(files, file)
		return comparer{file, d.report.Files[i].Path}, err
	})
}

// A comparer takes writes, and checks that the file holds those bytes already.
type comparer struct {
	file io.ReaderAt
	path string
}

func (c comparer) WriteAt(want []byte, off int64) (int, error) {
	got, buffer := scratch.Bytes(int64(len(want)))
	defer buffer.Release()
	if err := lazy.ReadFull(c.file, got, off); err != nil {
		return 0, err
	}
	if !bytes.Equal(got, want) {
		return 0, errorOf(ErrMismatch, "%s reads back differently near byte %d, and was discarded; suspect the disk or the memory", c.path, off)
	}
	return len(want), nil
}

func (j *Job) checksum(ctx context.Context, t *target, open func(i int) (*os.File, error)) error {
	if !j.Options.Checksum {
		return nil
	}
	files := t.report.Files
	spans := make([]stream.Span, len(files))
	for i := range spans {
		spans[i] = stream.Span{Values: 1, Run: 1}
	}
	return stream.Each(ctx, spans, j.Options.workers(false), func(i int, _, _ int64) error {
		file, err := open(i)
		if errors.Is(err, os.ErrNotExist) && t.files[i].isCompanion {
			return nil // of a skipped output
		} else if err != nil {
			return err
		}
		defer file.Close()
		hash := sha256.New()
		for err == nil {
			if _, err = io.CopyN(hash, file, 16<<20); err == nil {
				err = context.Cause(ctx)
			}
		}
		if !errors.Is(err, io.EOF) {
			return err
		}
		files[i].SHA256 = hex.EncodeToString(hash.Sum(nil))
		return nil
	})
}
