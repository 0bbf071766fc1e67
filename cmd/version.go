package cmd

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/decant/decant/quant"
)

// version is set by the linker in a release.
var version string

func versionText() string {
	built := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok {
		built = cmp.Or(info.Main.Version, built)
	}
	return fmt.Sprintf("%s (%s/%s, %s kernels)", strings.TrimPrefix(cmp.Or(version, built), "v"), runtime.GOOS, runtime.GOARCH, quant.Kernels())
}
