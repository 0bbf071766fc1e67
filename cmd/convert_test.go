package cmd

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestListsOfSources(t *testing.T) {
	for _, c := range []struct {
		list string
		nul  bool
		want []string
	}{
		{"\xef\xbb\xbfa b\r\n\r\n\xff.pt", false, []string{"a b", "\xff.pt"}},
		{"\xff\xfea\x00\r\x00\n\x00", false, []string{"a"}},
		{"a\nb\x00c\r\n\x00", true, []string{"a\nb", "c\r\n"}},
		{"a\x00b\x00", false, nil},
	} {
		command, conversion := new(cobra.Command), conversion{filesFrom: "-", nul: c.nul}
		command.SetContext(t.Context())
		command.SetIn(strings.NewReader(c.list))
		if err := conversion.readFiles(command, nil); (err != nil) != (c.want == nil) || !slices.Equal(conversion.batch.Sources, c.want) {
			t.Errorf("%q gives %q, %v", c.list, conversion.batch.Sources, err)
		}
	}
}
