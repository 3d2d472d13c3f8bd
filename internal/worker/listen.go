package worker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walpost/walpost/internal/config"
)

type socket struct {
	net.Listener
	cfg config.Listener
}

type sockets []socket

func listen(listeners []config.Listener) (sockets, error) {
	var all sockets
	for _, cfg := range listeners {
		listener, err := net.Listen("tcp", net.JoinHostPort(cfg.Host, cfg.Port))
		if err != nil {
			all.close()
			return nil, fmt.Errorf("%w; set listeners to a free port on an address of this machine", err)
		}
		if cfg.TLS != nil {
			listener = tls.NewListener(listener, cfg.TLS)
		}
		all = append(all, socket{listener, cfg})
	}
	return all, nil
}

func (all sockets) close() {
	for _, s := range all {
		_ = s.Close() // A server may have closed it already.
	}
}

// advertised is the worker_id of a status.
func (all sockets) advertised(cfg *config.Worker) string {
	bound := all[0].Addr().(*net.TCPAddr)
	host := all[0].cfg.Host
	if name, err := os.Hostname(); err == nil && bound.IP.IsUnspecified() {
		host = name
	}
	return net.JoinHostPort(cmp.Or(cfg.AdvertisedHost, host), cmp.Or(cfg.AdvertisedPort, strconv.Itoa(bound.Port)))
}

// serve answers requests until ctx ends, and then gives those under way a moment to finish.
func (all sockets) serve(ctx context.Context, cfg *config.Worker, routes http.Handler, log *slog.Logger) error {
	const grace = 5 * time.Second
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range all {
		server := &http.Server{
			Handler: guard(cfg, s.cfg, routes), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
			ReadHeaderTimeout: 10 * time.Second, ReadTimeout: requestTimeout, WriteTimeout: 2 * requestTimeout, IdleTimeout: 2 * time.Minute,
			MaxHeaderBytes: 32 << 10,
		}
		group.Go(func() error {
			if err := server.Serve(s); !errors.Is(err, http.ErrServerClosed) {
				return fmt.Errorf("serving the API on %s: %w", s.Addr(), err)
			}
			return nil
		})
		group.Go(func() error {
			<-ctx.Done()
			finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
			defer cancel()
			if server.Shutdown(finishing) != nil {
				return server.Close()
			}
			return nil
		})
		log.Info("serving the API", "url", scheme(s.cfg.TLS != nil)+s.Addr().String(), "topic", cfg.Topic())
	}
	return group.Wait()
}

func scheme(secure bool) string {
	if secure {
		return "https://"
	}
	return "http://"
}
