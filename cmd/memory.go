package cmd

import (
	"os"
	"runtime/debug"
)

// A hostile pickle may hold 400 MB before a budget stops it, and the collector
// would let that double.
const memoryLimit = 440 << 20

func limitMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimit)
	}
}

// ballast, while it is kept alive, lets that much more garbage gather. With a
// heap as small as ours, a batch would otherwise collect every few files.
func ballast() []byte { return make([]byte, 8<<20) }
