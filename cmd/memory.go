package cmd

import (
	"os"
	"runtime/debug"
)

// A hostile pickle may hold 400 MB before a budget stops it, and the collector
// would let that double.
const memoryLimit = 440 << 20

// tuneCollector returns ballast to be kept alive. It counts as heap, and takes
// no memory since it is never touched. With a heap as small as ours, a batch
// would otherwise collect every few files.
func tuneCollector() (ballast []byte) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimit)
	}
	return make([]byte, 8<<20)
}
