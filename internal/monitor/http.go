package monitor

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Mount adds /metrics, /healthz and /readyz to mux.
func (m *Monitor) Mount(mux *http.ServeMux) {
	m.served.Store(true)
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{m}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// A compressor takes more memory than the page that it would shorten.
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, DisableCompression: true}))
	mux.Handle("GET /healthz", m.probe(func(s Status) bool { return !s.NeedsRestart }))
	mux.Handle("GET /readyz", m.probe(Status.Ready))
}

// probe answers with a line for each task, and with status 503 unless all pass. Those that do not come first.
func (m *Monitor) probe(passes func(Status) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		var failing, passing strings.Builder
		for _, t := range m.all() {
			if status := t.Status(); passes(status) {
				fmt.Fprintln(&passing, status)
			} else {
				fmt.Fprintln(&failing, status)
			}
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if failing.Len() > 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, failing.String()+passing.String()) // It fails only if the caller has gone.
	}
}

// Listen serves what [Monitor.Mount] adds on a host:port, until stop is called.
func (m *Monitor) Listen(address string, log *slog.Logger) (stop func(), _ error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	m.Mount(mux)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "walpost serves /metrics, /healthz and /readyz")
	})
	server := &http.Server{
		Handler: mux, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10,
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("no longer serving metrics and health", "error", err)
		}
	})
	log.Info("serving metrics and health", "address", listener.Addr().String())
	return func() {
		_ = server.Close() // Nobody is left to serve.
		serving.Wait()
	}, nil
}
