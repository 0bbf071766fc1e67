package convert

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A source this small gets one worker, beside others like it. A larger one has
// them all, so memory stays that of one conversion.
const smallSource = 16 << 20

// A Batch is a number of sources to be converted with the same options.
type Batch struct {
	Sources []string
	// Recursive takes a folder for the checkpoints and model folders under it,
	// and mirrors its tree under Options.Output.
	Recursive bool
	// AlwaysSeveral makes Options.Output a folder of outputs, and Options.Part a
	// share of the sources, even if there is only one. Set it for a list whose
	// length varies.
	AlwaysSeveral bool
	// FailFast starts no more sources once one has failed.
	FailFast bool
}

// Convert converts each source, and passes report its Result: one at a time,
// and in the order of the sources. A source that fails does not stop the rest.
// The error is for wrong options, or the cause of ctx if that ended the batch.
func (b Batch) Convert(ctx context.Context, opts Options, report func(*Result)) error {
	r := &run{opts: opts, meter: meter{report: opts.Progress}}
	var err error
	if r.format, err = r.opts.resolve(); err != nil {
		return err
	}
	r.locator = newLocator(&r.opts)
	tasks, err := r.gather(ctx, b)
	if err != nil {
		return err
	}

	workers := int64(r.opts.workers(false))
	budget := semaphore.NewWeighted(workers)
	results := inOrder{report: report, waiting: make(map[int]*Result)}
	dispatch, stop := context.WithCancel(ctx)
	defer stop()
	for i, t := range tasks {
		cost := workers
		if len(tasks) > 1 && !b.FailFast && r.isSmall(t) {
			cost = 1
		}
		if budget.Acquire(dispatch, cost) != nil {
			closeAll(tasks[i:])
			break
		}
		go func() {
			defer budget.Release(cost)
			result := r.convert(ctx, t, cost < workers)
			if b.FailFast && result.Err != nil {
				stop()
			}
			results.add(i, result)
		}()
	}
	_ = budget.Acquire(context.WithoutCancel(ctx), workers) // cannot fail
	return context.Cause(ctx)
}

func (r *run) isSmall(t task) bool {
	return t.err != nil || !t.place.IsModel() && t.place.Size <= smallSource && r.format.Name == safetensorsFormat
}

// inOrder reports results by their numbers, whichever comes first.
type inOrder struct {
	mutex   sync.Mutex
	report  func(*Result)
	waiting map[int]*Result
	next    int
}

func (o *inOrder) add(number int, result *Result) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for o.waiting[number] = result; o.waiting[o.next] != nil; o.next++ {
		o.report(o.waiting[o.next])
		delete(o.waiting, o.next)
	}
}
