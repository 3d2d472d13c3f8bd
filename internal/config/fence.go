package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// fence is what a connector that was posted to a worker may reach. Whoever can post one is not trusted with the
// worker's files, environment or logins. The worker's own entries are not fenced in, and nor is a file given to any other command.
type fence struct {
	// classes holds the worker's config.providers.<alias>.class by alias.
	classes   map[string]string
	paths     []string
	variables Patterns
	aws       bool
	// overrides lists the Kafka client properties that may be set, unless anyOverride allows all.
	overrides   []string
	anyOverride bool
	// brokers are those that the worker's file names.
	brokers []string
}

func readFence(s *settings) *fence {
	f := &fence{classes: s.providers.classes, aws: s.boolean("connector.aws.identity.allowed")}
	for _, alias := range s.captures("config.providers.<alias>.param.allowed.paths") {
		name := "config.providers." + alias + ".param.allowed.paths"
		for _, path := range s.list(name) {
			if f.paths = append(f.paths, filepath.Clean(path)); !filepath.IsAbs(path) {
				s.fail(name, "%q is not an absolute path", path)
			}
		}
	}
	for _, alias := range s.captures("config.providers.<alias>.param.allowlist.pattern") {
		if name := "config.providers." + alias + ".param.allowlist.pattern"; s.isSet(name) {
			f.variables = append(f.variables, s.compile(name, s.text(name), false))
		}
	}
	switch listed := s.list("connector.client.config.override.allowlist"); choice[string](s, "connector.client.config.override.policy") {
	case "All":
		f.anyOverride = true
	case "Allowlist":
		f.overrides = listed
	case "Principal":
		f.overrides = loginProperties
	}
	for _, prefix := range clientPrefixes {
		f.brokers = append(f.brokers, s.under(prefix).brokers("bootstrap.servers")...)
	}
	return f
}

// admitVariable refuses an environment variable that the worker's file does not allow. A nil fence allows all.
func (f *fence) admitVariable(name string) error {
	if f == nil {
		return nil
	}
	for _, pattern := range f.variables {
		if ok, err := pattern.Match(name); ok || err != nil {
			return err
		}
	}
	return fmt.Errorf("a posted connector may not read the environment variable %s; "+
		"config.providers.env.param.allowlist.pattern in the worker's file says which it may", name)
}

// admitPath refuses a path outside the allowed ones, in the same words whether it exists or not. A nil fence allows all.
func (f *fence) admitPath(path string) error {
	if f == nil {
		return nil
	}
	// Beyond a link, two dots lead elsewhere than they seem to.
	if filepath.IsAbs(path) && !slices.Contains(strings.Split(filepath.ToSlash(path), "/"), "..") {
		for _, allowed := range f.paths {
			if inside, err := filepath.Rel(followLinks(allowed), followLinks(filepath.Clean(path))); err == nil && filepath.IsLocal(inside) {
				return nil
			}
		}
	}
	return fmt.Errorf("a posted connector may not read %s; give an absolute path within "+
		"config.providers.file.param.allowed.paths of the worker's file", path)
}

// followLinks resolves as much of an absolute path as exists.
func followLinks(path string) string {
	const longest = 4096 // No longer path can be opened.
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if parent := filepath.Dir(path); parent != path && len(path) <= longest {
		return filepath.Join(followLinks(parent), filepath.Base(path))
	}
	return path
}

// fenceFor returns the fence around an entry, which is nil unless the entry was posted.
func (s *settings) fenceFor(e *entry) *fence {
	if e == nil || e.layer == workerLayer {
		return nil
	}
	return s.fence
}

// mayRead reports whether the file that a property names may be opened, and records a mistake if not.
func (s *settings) mayRead(name, path string) bool {
	err := s.fenceFor(s.lookup(name)).admitPath(path)
	if err != nil {
		s.fail(name, "%v", err)
	}
	return err == nil
}

// fenceDatabase keeps a posted connector from logging in as the worker.
func (s *settings) fenceDatabase(db *Database, hostProperty, iamProperty string) {
	db.OwnPassword = true
	if filepath.IsAbs(db.Host) { // On a Unix socket, the server may go by the user that the worker runs as.
		s.mayRead(hostProperty, db.Host)
	}
	if db.IAM != nil {
		s.fenceAWS(iamProperty)
	}
}

func (s *settings) fenceAWS(name string) {
	if !s.fence.aws {
		s.fail(name, "a posted connector may sign in with the worker's AWS credentials only if the worker's file has connector.aws.identity.allowed=true")
	}
}

// routeProperties decide who gets to see a login to Kafka, apart from the brokers themselves.
var routeProperties = []string{
	"security.protocol", "sasl.mechanism", jaasProperty, "sasl.oauthbearer.token.endpoint.url", "sasl.oauthbearer.scope",
	"sasl.login.callback.handler.class", "sasl.client.callback.handler.class",
	"ssl.truststore.location", "ssl.truststore.certificates", "ssl.endpoint.identification.algorithm",
}

// fenceKafka lets a posted connector use the worker's login only just as the worker does.
func (s *settings) fenceKafka(k Kafka) {
	if s.fence == nil {
		return
	}
	var detour string
	var logins []string
	if i := slices.IndexFunc(routeProperties, s.departsFromWorker); i >= 0 {
		detour = routeProperties[i]
	}
	if slices.ContainsFunc(k.Brokers, func(broker string) bool { return !slices.Contains(s.fence.brokers, broker) }) {
		if detour = "bootstrap.servers"; k.TLS != nil {
			logins = []string{"ssl.keystore.location", "ssl.keystore.key"}
		}
	}
	if detour == "" {
		return
	}
	if k.SASL != nil {
		logins = append(logins, jaasProperty, "sasl.password", "sasl.oauthbearer.client.credentials.client.secret")
		if k.SASL.Mechanism == MSKIAM {
			s.fenceAWS(detour)
		}
		if file := k.SASL.OAuth.File; file != "" {
			if err := s.fence.admitPath(file); err != nil {
				s.fail(detour, "%v", err)
			}
		}
	}
	for _, name := range logins {
		if e := s.lookup(name); e != nil && e.layer == workerLayer && s.isSet(name) {
			s.report.fail(s.at, s.prefixes[0]+name, "is required, since the connector does not use the worker's %s: "+
				"the worker's login goes nowhere else. Give the connector's own, or an empty value", detour)
		}
	}
}

// departsFromWorker reports whether a posted connector gives a property another value than the worker's file does.
func (s *settings) departsFromWorker(name string) bool {
	posted := s.lookup(name)
	if s.fenceFor(posted) == nil {
		return false
	}
	for _, prefix := range s.prefixes {
		for _, e := range slices.Backward(s.entries[prefix+name]) {
			if e.layer == workerLayer {
				// For a secret, an answer that depended on its value would let that be guessed.
				return s.row(name).secret || e.value != posted.value
			}
		}
	}
	return true
}

// fenceOverrides applies connector.client.config.override.policy.
func (s *settings) fenceOverrides(posted []*entry) {
	for _, e := range posted {
		for _, prefix := range clientPrefixes {
			name, ok := strings.CutPrefix(e.key, prefix)
			if ok && !s.fence.anyOverride && isClientProperty(name) && !slices.Contains(s.fence.overrides, name) {
				s.report.fail(e.at, e.key, "is not allowed by the worker's connector.client.config.override.policy")
			}
		}
	}
}
