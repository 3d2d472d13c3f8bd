package monitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/walpost/walpost/envelope"
)

var (
	committing = Wait{Stage: StageKafka, What: "committing", Timeout: time.Minute}
	encoding   = Wait{Stage: StageEncode, What: "encoding"}
	errRefused = errors.New("connection refused")
	discard    = slog.New(slog.DiscardHandler)
)

// rig is a monitor with the default patience and one connector that is streaming, under a clock that only sleeps move.
type rig struct {
	*Task
	t   *testing.T
	mux *http.ServeMux
}

func withRig(t *testing.T, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		m := New(0, "v1.2.3")
		r := rig{m.Add(Connector, "shop"), t, http.NewServeMux()}
		m.Mount(r.mux)
		r.Enter(Streaming, "")
		test(r)
	})
}

func (r rig) get(path string) (int, string) {
	answer := httptest.NewRecorder()
	r.mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer.Code, answer.Body.String()
}

func (r rig) want(path string, status int, part string) {
	r.t.Helper()
	if got, body := r.get(path); got != status || !strings.Contains(body, part) {
		r.t.Errorf("%s gives %d %q, want %d with %q", path, got, body, status, part)
	}
}

func TestAWaitIsAStallAfterHalfAMinute(t *testing.T) {
	withRig(t, func(r rig) {
		r.Output.Begin(committing)
		time.Sleep(29 * time.Second)
		r.want("/readyz", 200, "connector shop: streaming\n")
		time.Sleep(time.Second)
		r.want("/readyz", 503, "connector shop: stalled at kafka for 30s: committing\n")
		r.want("/healthz", 200, "stalled")
		r.Output.End()
		r.want("/readyz", 200, "streaming")
	})
}

func TestTheStageThatHoldsUpTheOthersIsBlamed(t *testing.T) {
	withRig(t, func(r rig) {
		r.Main.Begin(encoding)
		time.Sleep(5 * time.Second)
		r.Output.Begin(committing)
		time.Sleep(25 * time.Second)
		r.want("/readyz", 503, "stalled at kafka")
		r.Output.Begin(committing) // Commits go through, so they are not the cause.
		r.want("/readyz", 503, "stalled at encode")
	})
}

func TestGraceLengthensPatience(t *testing.T) {
	withRig(t, func(r rig) {
		r.Aside.Begin(Wait{Stage: StageBackfill, Grace: time.Minute})
		time.Sleep(89 * time.Second)
		r.want("/readyz", 200, "streaming")
		time.Sleep(time.Second)
		r.want("/readyz", 503, "backfill")
	})
}

func TestTimeoutsAndRetriesDoNotRestartTheClock(t *testing.T) {
	withRig(t, func(r rig) {
		r.Output.Begin(committing)
		time.Sleep(20 * time.Second)
		r.Retry(StageKafka, errRefused)
		r.want("/readyz", 200, "retrying at kafka for 20s: connection refused")
		for range 10 {
			r.Enter(Streaming, "")
			time.Sleep(time.Second)
			r.Retry(StageKafka, errRefused)
		}
		r.Main.Begin(Wait{Stage: StageStart})
		r.want("/readyz", 503, "stalled at kafka for 30s: connection refused")
		r.want("/metrics", 200, `walpost_retries_total{kind="connector",name="shop",stage="kafka"} 11`)
		r.Progress()
		r.want("/readyz", 200, "streaming")
	})
}

func TestOnlyAWaitThatOutlastsItsOwnTimeoutAsksForARestart(t *testing.T) {
	withRig(t, func(r rig) {
		r.Main.Begin(encoding)
		time.Sleep(time.Hour)
		r.Output.Begin(committing)
		time.Sleep(committing.Timeout + DefaultPatience)
		r.want("/healthz", 200, "stalled")
		time.Sleep(DefaultPatience)
		r.want("/healthz", 503, "stalled at kafka")
	})
}

func TestAStallQuotesAWarningThatTheLogsLevelHides(t *testing.T) {
	withRig(t, func(r rig) {
		err := r.Run(r.t.Context(), discard, func(ctx context.Context, log *slog.Logger) error {
			log.Warn("long ago")
			time.Sleep(time.Minute)
			From(ctx).Main.Begin(encoding)
			time.Sleep(time.Minute)
			r.want("/readyz", 503, ": encoding\n")
			log.With("table", "orders").Warn("waiting for\na lock", "pid", 7)
			r.want("/readyz", 503, ": encoding; last warning: waiting for a lock pid=7\n")
			return nil
		})
		if err != nil {
			t.Error(err)
		}
		r.want("/readyz", 200, "stopped")
	})
}

func TestAFailureAsksForARestartOnlyIfItMightHavePassed(t *testing.T) {
	for want, failure := range map[int]error{503: fmt.Errorf("giving up: %w", errRefused), 200: errors.New("a poison record")} {
		withRig(t, func(r rig) {
			if err := r.Run(r.t.Context(), discard, func(context.Context, *slog.Logger) error {
				r.Retry(StageKafka, errRefused)
				return failure
			}); !errors.Is(err, failure) {
				t.Errorf("Run returns %v", err)
			}
			r.want("/readyz", 503, "failed: "+failure.Error())
			r.want("/healthz", want, "failed")
		})
	}
}

func TestTheSourceLagStandsStillBetweenSamplesAndGrowsWithoutThem(t *testing.T) {
	withRig(t, func(r rig) {
		const series = `walpost_source_lag_seconds{kind="connector",name="shop"} `
		r.Published(time.Now().Add(-2 * time.Second))
		time.Sleep(r.SampleEvery())
		r.want("/metrics", 200, series+"2\n")
		time.Sleep(time.Minute - r.SampleEvery())
		r.want("/metrics", 200, series+"62\n")
	})
}

func TestTheBuildInfoHasTheVersionThatWasGiven(t *testing.T) {
	withRig(t, func(r rig) { r.want("/metrics", 200, `walpost_build_info{version="v1.2.3"} 1`) })
}

func TestANameThatIsNotUTF8SpoilsNoScrape(t *testing.T) {
	withRig(t, func(r rig) {
		r.Committed(Commit{Events: []Count{{"caf\xe9", envelope.OpCreate, 1}, {"caf\xe8", envelope.OpCreate, 2}}})
		r.want("/metrics", 200, "op=\"create\",table=\"caf\uFFFD\"} 3\n")
	})
}

func TestATaskThatIsRemovedLeavesNothing(t *testing.T) {
	withRig(t, func(r rig) {
		sink := r.monitor.Add(Sink, "replica")
		r.want("/readyz", 503, "sink replica: starting\nconnector shop: streaming\n")
		r.monitor.Remove(sink)
		r.want("/readyz", 200, "shop")
		if _, page := r.get("/metrics"); strings.Contains(page, "replica") {
			t.Error("its series are still there")
		}
	})
}
