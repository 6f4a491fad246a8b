package demo

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
	"golang.org/x/time/rate"
)

const plainProgressInterval = 3 * time.Second

// screen prints lines above a progress bar or, when it is no terminal, with a line of progress now and then. It
// ignores write errors: a reader that has gone is no reason to skip the clean-up.
type screen struct {
	mu       sync.Mutex
	w        io.Writer
	terminal bool
	bar      *progressbar.ProgressBar
	plain    rate.Sometimes
}

func newScreen(w io.Writer) *screen {
	file, ok := w.(*os.File)
	return &screen{w: w, terminal: ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb", plain: rate.Sometimes{Interval: plainProgressInterval}}
}

func (s *screen) linef(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bar != nil {
		_ = s.bar.Clear()
	}
	_, _ = fmt.Fprintf(s.w, format+"\n", args...)
}

func (s *screen) progress(done, total int, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.terminal {
		s.plain.Do(func() { _, _ = fmt.Fprintf(s.w, "        [%s]\n", text) })
		return
	}
	if s.bar == nil {
		// The step after the last task is the drawdown.
		s.bar = progressbar.NewOptions(total+1, progressbar.OptionSetWriter(s.w), progressbar.OptionSetWidth(20),
			progressbar.OptionSetPredictTime(false), progressbar.OptionShowDescriptionAtLineEnd())
	}
	s.bar.Describe(text)
	_ = s.bar.Set(done)
}

func (s *screen) endProgress() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bar != nil {
		_ = s.bar.Clear()
		s.bar = nil
	}
}
