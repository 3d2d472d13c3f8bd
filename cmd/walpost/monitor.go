package main

import (
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/walpost/walpost/internal/monitor"
)

// leastPatience is more than twice the second that an idle turn of a loop takes.
const leastPatience = 3 * time.Second

// monitoring is the flags of the commands that keep running.
type monitoring struct {
	address  string
	patience time.Duration
}

func addMonitoring(cmd *cobra.Command) *monitoring {
	var m monitoring
	cmd.Flags().StringVar(&m.address, "http", "", "serve /metrics, /healthz and /readyz on this `address`, such as 127.0.0.1:9464 or :9464")
	cmd.Flags().DurationVar(&m.patience, "stall-after", monitor.DefaultPatience, "how long without progress is a stall")
	return &m
}

// start returns the process's monitor, which is served until stop is called if --http asks for that.
func (m *monitoring) start(log *slog.Logger) (_ *monitor.Monitor, stop func(), _ error) {
	if m.patience < leastPatience {
		return nil, nil, usagef("--stall-after is %s; it must be at least %s", m.patience, leastPatience)
	}
	tasks := monitor.New(m.patience, version())
	if m.address == "" {
		return tasks, func() {}, nil
	}
	_, port, err := net.SplitHostPort(m.address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil || port == "" {
		return nil, nil, usagef("--http is %q; give host:port, such as 127.0.0.1:9464, or :9464 for every interface", m.address)
	}
	if stop, err = tasks.Listen(m.address, log); err != nil {
		return nil, nil, fmt.Errorf("%w; give --http a free port on an address of this machine", err)
	}
	return tasks, stop, nil
}
