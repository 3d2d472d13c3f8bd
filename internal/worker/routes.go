package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/monitor"
	"github.com/walpost/walpost/internal/panics"
)

// apiVersion is the release of Kafka Connect whose API this is. Clients choose their requests by it.
const apiVersion = "4.4.0"

// requestTimeout is Kafka Connect's.
const requestTimeout = 90 * time.Second

// methods is the handlers of one path.
type methods map[string]func(*http.Request) (reply, error)

type reply struct {
	status int
	// body is nil for none.
	body   any
	header map[string]string
}

func okay(body any) (reply, error) { return reply{status: http.StatusOK, body: body}, nil }

// refusal is an error with its own status. Any other has status 500.
type refusal struct {
	Status  int    `json:"error_code"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Message }

func refusef(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func plainRefusal(status int) error {
	return refusef(status, "HTTP %d %s", status, http.StatusText(status))
}

func (w *worker) routes(tasks *monitor.Monitor) http.Handler {
	const one = "/connectors/{name}"
	mux := http.NewServeMux()
	tasks.Mount(mux)
	mux.Handle("/health", w.serve(methods{"GET": w.health}, false))
	mux.HandleFunc("/", func(out http.ResponseWriter, _ *http.Request) { writeError(out, plainRefusal(http.StatusNotFound)) })
	for path, handlers := range map[string]methods{
		"/{$}":                        {"GET": w.about},
		"/connectors":                 {"GET": w.list, "POST": w.create},
		one:                           {"GET": w.describe, "DELETE": w.delete},
		one + "/config":               {"GET": w.getConfig, "PUT": w.putConfig, "PATCH": w.patchConfig},
		one + "/status":               {"GET": w.status},
		one + "/pause":                {"PUT": w.want(paused, http.StatusAccepted)},
		one + "/resume":               {"PUT": w.want(running, http.StatusAccepted)},
		one + "/stop":                 {"PUT": w.want(stopped, http.StatusNoContent)},
		one + "/restart":              {"POST": w.restart},
		one + "/tasks":                {"GET": w.tasks},
		one + "/tasks/{task}/status":  {"GET": w.taskStatus},
		one + "/tasks/{task}/restart": {"POST": w.restartTask},
		one + "/topics":               {"GET": w.topics},
		one + "/topics/reset":         {"PUT": w.resetTopics},
		one + "/offsets":              {"GET": w.offsets, "PATCH": w.alterOffsets, "DELETE": w.resetOffsets},

		"/connector-plugins":                          {"GET": w.plugins},
		"/connector-plugins/{plugin}/config":          {"GET": w.pluginConfig},
		"/connector-plugins/{plugin}/config/validate": {"PUT": w.validate},
	} {
		mux.Handle(path, w.serve(handlers, true))
	}
	return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if path := r.URL.EscapedPath(); path != "/" && strings.HasSuffix(path, "/") {
			r.URL.Path, r.URL.RawPath = strings.TrimSuffix(r.URL.Path, "/"), strings.TrimSuffix(r.URL.RawPath, "/")
		}
		mux.ServeHTTP(out, r)
	})
}

// serve answers for one path. With fresh, the handlers see what was done through any worker before the request came.
func (w *worker) serve(handlers methods, fresh bool) http.HandlerFunc {
	allowed := strings.Join(slices.Sorted(maps.Keys(handlers)), ",")
	return func(out http.ResponseWriter, r *http.Request) {
		handle := handlers[r.Method]
		if r.Method == http.MethodHead {
			handle = handlers[http.MethodGet]
		}
		if handle == nil {
			if out.Header().Set("Allow", allowed); r.Method != http.MethodOptions {
				writeError(out, plainRefusal(http.StatusMethodNotAllowed))
			}
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		if fresh {
			w.refresh(ctx)
		}
		r = r.WithContext(ctx)
		r.Body = http.MaxBytesReader(out, r.Body, maxBody)
		var answer reply
		err := panics.Guard(func() (err error) {
			answer, err = handle(r)
			return err
		})()
		if err == nil {
			answer.write(out)
			return
		}
		if _, refused := errors.AsType[*refusal](err); !refused && !errors.Is(err, context.Canceled) {
			w.log.Error("a request failed", "method", r.Method, "path", r.URL.Path, "error", err)
		}
		writeError(out, err)
	}
}

// refresh does its best: while Kafka is away, the status of this worker's copies is wanted all the more.
func (w *worker) refresh(ctx context.Context) {
	const patience = 3 * time.Second
	if w.trouble.Load() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := w.store.catchUp(ctx); err != nil {
		w.log.Debug("answering from what was last read of the workers' topic", "error", err)
	}
}

func (r reply) write(out http.ResponseWriter) {
	for name, text := range r.header {
		out.Header().Set(name, text)
	}
	if r.body == nil {
		out.WriteHeader(r.status)
		return
	}
	out.Header().Set("Content-Type", "application/json")
	out.WriteHeader(r.status)
	_, _ = out.Write(compactJSON(r.body)) // It fails only if the caller has gone.
}

func writeError(out http.ResponseWriter, err error) {
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		refused = &refusal{http.StatusInternalServerError, kafka.WithGrant(err).Error()}
	}
	reply{status: refused.Status, body: refused}.write(out)
}

func (w *worker) about(*http.Request) (reply, error) {
	return okay(struct {
		Version string `json:"version"`
		Commit  string `json:"commit"`
		Cluster string `json:"kafka_cluster_id"`
	}{apiVersion, "walpost " + w.version, w.cluster})
}

// health speaks of the worker alone, so that a probe does not take it out of service for one connector's sake.
func (w *worker) health(*http.Request) (reply, error) {
	type body struct {
		Status  string `json:"status"`
		Message string `json:"message"`
	}
	if trouble := w.trouble.Load(); trouble != nil {
		return reply{status: http.StatusInternalServerError, body: body{"unhealthy", (*trouble).Error()}}, nil
	}
	return okay(body{"healthy", "Worker has completed startup and is ready to handle requests."})
}
