package registry_test

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"
)

func TestARefusalOfCredentialsThatHaveWorkedIsTransient(t *testing.T) {
	var refusing atomic.Bool
	cfg := automatic(serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if refusing.Load() {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, `["AVRO"]`)
	}))
	cfg.Token = "good for a while"
	refusing.Store(true)
	wantError(t, client(t, cfg).Ping(t.Context()), false, "status 401")
	refusing.Store(false)
	if err := client(t, cfg).Ping(t.Context()); err != nil {
		t.Fatal(err)
	}
	refusing.Store(true)
	wantError(t, client(t, cfg).Ping(t.Context()), true, "status 401")
}
