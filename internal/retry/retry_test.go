package retry

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

var errPassing, errLasting = errors.New("passing"), errors.New("lasting")

func isPassing(err error) bool { return errors.Is(err, errPassing) }

func TestOnlyPassingFaultsOfWorkThatHasBeenUpAreRetried(t *testing.T) {
	type step struct {
		up  bool
		err error
	}
	for name, c := range map[string]struct {
		steps []step
		want  error
	}{
		"never up":          {[]step{{false, errPassing}}, errPassing},
		"lasting":           {[]step{{true, errLasting}}, errLasting},
		"recovers":          {[]step{{true, Reword(errPassing, "other words")}, {false, errPassing}, {true, nil}}, nil},
		"too many in a row": {[]step{{true, errPassing}, {false, errPassing}, {false, errPassing}}, errPassing},
		"up is no success":  {[]step{{true, errPassing}, {true, errPassing}, {true, errPassing}}, errPassing},
	} {
		synctest.Test(t, func(t *testing.T) {
			left := c.steps
			err := Policy{Transient: isPassing, Max: 2}.Run(t.Context(), slog.New(slog.DiscardHandler), func(_ context.Context, up func()) error {
				if left[0].up {
					up()
				}
				err := left[0].err
				left = left[1:]
				return err
			})
			if !errors.Is(err, c.want) || len(left) > 0 {
				t.Errorf("%s: got %v, with %d steps left", name, err, len(left))
			}
		})
	}
}

func TestProgressOrALongTimeUpEndsARowOfRetries(t *testing.T) {
	var progress int64
	for name, recovery := range map[string]func(){"progress": func() { progress++ }, "time": func() { time.Sleep(time.Hour) }} {
		synctest.Test(t, func(t *testing.T) {
			attempts := 0
			policy := Policy{Transient: isPassing, Max: 1, Progress: func() int64 { return progress }}
			err := policy.Run(t.Context(), slog.New(slog.DiscardHandler), func(_ context.Context, up func()) error {
				up()
				attempts++
				if attempts <= 5 {
					recovery()
				}
				return errPassing
			})
			if !errors.Is(err, errPassing) || attempts != 6 {
				t.Errorf("%s: got %v after %d attempts", name, err, attempts)
			}
		})
	}
}

func TestRefusedLoginsAreRetriedBrieflyOnceOneHasWorked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logins Logins
		expect := func(what string, blameless, want bool) {
			t.Helper()
			if logins.Refused(blameless) != want {
				t.Errorf("%s: want a retry: %t", what, want)
			}
		}
		expect("wrong credentials", false, false)
		expect("a rate limit at the first login", true, true)
		logins.Accepted()
		expect("after a login", false, true)
		time.Sleep(loginGrace)
		expect("a refusal that lasts", false, false)
		logins.Accepted()
		expect("after another login", false, true)
	})
}

func TestWaitsGrowToTheirCapAndEndWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		last, longest, attempts := time.Now(), time.Duration(0), 0
		err := Policy{Transient: isPassing, Max: -1, MaxWait: time.Second}.Run(ctx, slog.New(slog.DiscardHandler), func(_ context.Context, up func()) error {
			last, longest, attempts = time.Now(), max(longest, time.Since(last)), attempts+1
			up()
			return errPassing
		})
		if err != nil || longest > time.Second || attempts < 60 || attempts > 85 {
			t.Errorf("%d attempts in a minute, the longest wait %v: %v", attempts, longest, err)
		}
	})
}
