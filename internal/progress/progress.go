// Package progress shows how far long work has come: as a bar on a terminal, and otherwise as a line in the log
// now and then.
package progress

import (
	"log/slog"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const logEvery = 10 * time.Second

// Meter counts rows towards a total that is only an estimate. It is for one goroutine.
type Meter struct {
	log  *slog.Logger
	what string
	bar  *progressbar.ProgressBar

	begun, logged      time.Time
	first, done, total int64
}

// Start begins to show work, such as "snapshot", that already has done of its total rows behind it.
// The name says what is worked on.
func Start(log *slog.Logger, what, name string, done, total int64) *Meter {
	now := time.Now()
	m := &Meter{log: log.With("table", name), what: what, begun: now, logged: now, first: done, done: done, total: max(total, done+1)}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		m.bar = progressbar.NewOptions64(m.total-m.first,
			progressbar.OptionSetWriter(parked{}), progressbar.OptionSetDescription(what+" "+name),
			progressbar.OptionSetWidth(20), progressbar.OptionThrottle(200*time.Millisecond), progressbar.OptionUseANSICodes(true),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("rows"))
	}
	return m
}

// parked leaves the cursor at the start of the bar, so that a line of the log replaces it and is not appended to it.
type parked struct{}

func (parked) Write(p []byte) (int, error) {
	_, err := os.Stderr.WriteString(string(p) + "\r")
	return len(p), err
}

// Add counts rows.
func (m *Meter) Add(rows int64) {
	if m.done += rows; m.done >= m.total {
		m.total = m.done + m.done/20 + 1
		if m.bar != nil {
			m.bar.ChangeMax64(m.total - m.first)
		}
	}
	if m.bar != nil {
		_ = m.bar.Add64(rows) // A bar that cannot be drawn is no reason to stop.
		return
	}
	if time.Since(m.logged) < logEvery || m.done == m.first {
		return
	}
	m.logged = time.Now()
	rate := float64(m.done-m.first) / time.Since(m.begun).Seconds()
	left := time.Duration(float64(m.total-m.done) / rate * float64(time.Second))
	m.log.Info(m.what+" in progress", "rows", m.done, "of_about", m.total, "rows_per_second", int64(rate), "time_left", left.Round(time.Second))
}

// Close takes the bar away. A nil meter has none.
func (m *Meter) Close() {
	if m != nil && m.bar != nil {
		_ = m.bar.Clear() // As in Add.
	}
}
