package stack

import (
	"fmt"
	"strconv"
	"strings"
)

// Monitored is a walpost that serves metrics and health.
type Monitored struct {
	*Process
	Addr string
}

// StartMonitored is like [StartWalpost], with --http on a free port. It returns once that answers.
func StartMonitored(t T, args ...string) *Monitored {
	t.Helper()
	addr := FreeAddr(t)
	m := &Monitored{StartWalpost(t, append(args, "--http", addr)...), addr}
	m.Eventually(t, func() error {
		_, _, err := Get(t, "http://"+addr)
		return err
	})
	return m
}

// Expect returns an error unless a path, such as /readyz, answers with status and with each of parts in its body.
func (m *Monitored) Expect(t T, path string, status int, parts ...string) error {
	got, body, err := Get(t, "http://"+m.Addr+path)
	if err == nil && got != status {
		return fmt.Errorf("%s gives %d, not %d: %s", path, got, status, body)
	}
	for _, part := range parts {
		if err == nil && !strings.Contains(body, part) {
			return fmt.Errorf("%s lacks %q: %s", path, part, body)
		}
	}
	return err
}

// Await waits until [Monitored.Expect] is content.
func (m *Monitored) Await(t T, path string, status int, parts ...string) {
	t.Helper()
	m.Eventually(t, func() error { return m.Expect(t, path, status, parts...) })
}

// Metric returns the sum of a metric's series that have all the labels, each written as name="value",
// and false if there are none.
func (m *Monitored) Metric(t T, name string, labels ...string) (sum float64, found bool) {
	t.Helper()
	_, page, err := Get(t, "http://"+m.Addr+"/metrics")
	Check(t, "scraping", err)
	for line := range strings.Lines(page) {
		matches := strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			Check(t, "reading a sample", err)
			sum, found = sum+value, true
		}
	}
	return sum, found
}

// AwaitMetric waits until [Monitored.Metric] finds a value from least to most.
func (m *Monitored) AwaitMetric(t T, least, most float64, name string, labels ...string) {
	t.Helper()
	m.Eventually(t, func() error {
		if value, found := m.Metric(t, name, labels...); !found || value < least || value > most {
			return fmt.Errorf("%s%v is %g (found: %t), not from %g to %g", name, labels, value, found, least, most)
		}
		return nil
	})
}

// AwaitNoMetric waits until a metric has no series.
func (m *Monitored) AwaitNoMetric(t T, name string) {
	t.Helper()
	m.Eventually(t, func() error {
		if value, found := m.Metric(t, name); found {
			return fmt.Errorf("%s is still there, at %g", name, value)
		}
		return nil
	})
}
