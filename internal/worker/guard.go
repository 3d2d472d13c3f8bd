package worker

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/walpost/walpost/internal/config"
)

// guard admits to next only the requests that may use a listener.
func guard(cfg *config.Worker, listener config.Listener, next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	hasLogin := cfg.Users != nil || listener.Certified()
	return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		out.Header().Set("X-Content-Type-Options", "nosniff")
		out.Header().Set("Cache-Control", "no-store")
		host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
		switch {
		// A page can make its own name stand for this machine, and is then of the same origin. It cannot come by a login that way.
		case !hasLogin && !answersTo(host, cfg.Hosts, listener.Loopback()):
			writeError(out, refusef(http.StatusForbidden, "This worker does not answer to the name %s. Add that to rest.allowed.hosts in its file", host))
		case origins.Check(r) != nil:
			writeError(out, refusef(http.StatusForbidden, "A browser page from another origin cannot use this API"))
		case cfg.Users != nil && r.URL.Path != "/health" && !knows(cfg.Users, r):
			out.Header().Set("WWW-Authenticate", `Basic realm="walpost", charset="UTF-8"`)
			writeError(out, refusef(http.StatusUnauthorized, "The user or the password is missing or wrong"))
		default:
			next.ServeHTTP(out, r)
		}
	})
}

// answersTo reports whether host is an address, or a name that no stranger can control.
func answersTo(host string, allowed []string, loopback bool) bool {
	if _, err := netip.ParseAddr(host); err == nil || host == "" || host == "localhost" {
		return true
	}
	// Only the local network can answer for a name without a dot, such as a container's, and that can reach the listener anyway.
	if !loopback && !strings.Contains(host, ".") {
		return true
	}
	return slices.ContainsFunc(allowed, func(name string) bool {
		suffix, wild := strings.CutPrefix(name, "*")
		return name == host || (wild && strings.HasSuffix(host, suffix))
	})
}

// knows takes as long for a wrong user as for a wrong password.
func knows(users map[string]config.Secret, r *http.Request) bool {
	user, password, _ := r.BasicAuth()
	right, known := users[user]
	given, wanted := sha256.Sum256([]byte(password)), sha256.Sum256([]byte(right))
	return subtle.ConstantTimeCompare(given[:], wanted[:]) == 1 && known
}
