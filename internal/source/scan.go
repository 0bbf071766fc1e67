package source

import (
	"context"

	"github.com/decant/decant/internal/scan"
)

// Scan scans a file in Folder. A file that stands where weights should, and is
// something else, is a problem: the weights have not been seen.
func (p *Place) Scan(ctx context.Context, name string) (*scan.Report, error) {
	defer p.CloseFiles()
	file, err := p.Open(name)
	if err != nil {
		return nil, err
	}
	report, err := scan.File(ctx, file, file.Size)
	if err == nil && report.Pickles == 0 && report.Clean() && (name == p.File || NamedLikeWeights(name)) {
		if cause := Diagnose(file); cause != nil {
			report.Problems = append(report.Problems, scan.Note{Text: cause.Error()})
		}
	}
	return report, err
}
