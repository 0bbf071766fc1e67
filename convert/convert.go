package convert

import (
	"context"
	"errors"
	"os"
	"sync/atomic"

	"github.com/decant/decant/internal/source"
	"github.com/decant/decant/tensor"
)

// Convert converts one source. The Result is nil if the options are wrong or
// ctx has ended already; otherwise the error is also its Err.
func Convert(ctx context.Context, src string, opts Options) (*Result, error) {
	var result *Result
	if err := (Batch{Sources: []string{src}}).Convert(ctx, opts, func(r *Result) { result = r }); result == nil {
		return nil, err
	}
	return result, result.Err
}

// A run is what the sources of one call share.
type run struct {
	opts    Options
	format  *Format
	locator *source.Locator
	meter   meter
}

// A meter adds up progress.
type meter struct {
	done, total atomic.Int64
	report      func(done, total int64)
}

func (m *meter) expect(bytes int64) {
	m.total.Add(bytes)
	m.advance(0)
}

func (m *meter) advance(bytes int64) {
	if m.report != nil {
		m.report(m.done.Add(bytes), m.total.Load())
	}
}

// A task is one source, and where its outputs go.
type task struct {
	source string
	place  *source.Place
	naming naming
	// wasFound says that it turned up in a folder, and was not asked for by name.
	wasFound bool
	isDone   bool  // it is the very output that was asked for
	err      error // met before it was opened
}

// convert closes the task's place. It uses one worker if the task runs beside others.
func (r *run) convert(ctx context.Context, t task, besideOthers bool) *Result {
	log := &log{source: t.source, notify: r.opts.Message}
	if t.err != nil {
		return log.result(nil, t.err)
	}
	defer t.place.Close()
	if t.isDone {
		log.Notef("skipped, as it is in this format already")
		return log.result(nil, nil)
	}
	opts := r.opts
	if besideOthers {
		opts.Jobs = 1
	}
	outputs, err := r.pipeline(ctx, t, &opts, log)
	if t.wasFound && errors.Is(err, ErrNoTensors) {
		log.Notef("skipped, as %v", err)
		err = nil
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	result := log.result(outputs, err)
	result.Commit = t.place.Commit()
	return result
}

func (r *run) pipeline(ctx context.Context, t task, opts *Options, log *log) ([]Written, error) {
	if outputs := r.doneAlready(t); outputs != nil {
		return outputs, nil
	}
	wantsFloats := len(opts.Types) > 0 || r.format.Name == ggufFormat || r.format.Name == mlxFormat
	o := opener{Options: opts, locator: r.locator, log: log, dequantize: wantsFloats}
	if len(opts.Types) == 1 && isFloatType(opts.Types[0]) {
		o.floatType = tensor.DType(opts.Types[0])
	}
	m, err := o.open(ctx, t.place)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	if err := m.dropUnsupported(opts.Selection.SkipUnsupported); err != nil {
		return nil, err
	}
	if err := m.checkRoundedOnce(opts.Types); err != nil {
		return nil, err
	}
	job := &Job{Model: m, Options: *opts, naming: t.naming}
	outputs, err := r.format.Writer.Plan(ctx, job)
	if err != nil {
		return nil, err
	}
	targets, err := job.place(outputs)
	if err != nil {
		return nil, err
	}
	if !opts.DryRun {
		err = job.write(ctx, targets, &r.meter)
	}
	return describe(targets), err
}

// doneAlready lets a rerun skip a source without opening it, where each output
// is one file whose name is known.
func (r *run) doneAlready(t task) (outputs []Written) {
	opts := &r.opts
	paths := t.naming.paths(opts)
	if !opts.SkipExisting || opts.Checksum || opts.Verify || opts.GGUF.Modelfile || opts.GGUF.Fit > 0 || len(paths) != max(len(opts.Types), 1) {
		return nil
	}
	for i, path := range paths {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || info.Size() == 0 || t.naming.isFolder || t.place.Holds(info) {
			return nil
		}
		output := Written{Path: path, Format: r.format.Name, Status: Skipped, Size: info.Size(), Files: []WrittenFile{{Path: path, Size: info.Size()}}}
		if len(opts.Types) > 0 {
			output.Type = opts.Types[i]
		}
		outputs = append(outputs, output)
	}
	return outputs
}
