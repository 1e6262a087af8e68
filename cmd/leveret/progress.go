package main

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// progress draws a bar on a terminal, and nothing elsewhere.
type progress struct {
	out   io.Writer
	label string
	bar   *progressbar.ProgressBar
}

func newProgress(out io.Writer, label string) *progress {
	if !isTerminal(out) {
		return &progress{}
	}
	return &progress{out: out, label: label}
}

func (p *progress) show(done, total int) {
	if p.out == nil || total <= 0 {
		return
	}
	if p.bar == nil {
		p.bar = progressbar.NewOptions(total,
			progressbar.OptionSetWriter(p.out), progressbar.OptionSetDescription(p.label), progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	_ = p.bar.Set(min(done, total))
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
