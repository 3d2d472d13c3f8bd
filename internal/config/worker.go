package config

import (
	"cmp"
	"crypto/tls"
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Worker is the settings of `walpost worker`.
type Worker struct {
	Group    string
	Kafka    Kafka
	Replicas int16

	Listeners []Listener
	// Users holds each user's password. If it is nil, none is asked for.
	Users map[string]Secret
	// Hosts are the names, in lower case, that a listener without a login answers to. One may start with an asterisk.
	Hosts []string
	// AdvertisedHost and AdvertisedPort may be empty.
	AdvertisedHost, AdvertisedPort string

	Remarks

	// defaults are the entries that connectors inherit.
	defaults []entry
	fence    *fence
}

// Listener is one address of the API.
type Listener struct {
	// Host is empty for every interface.
	Host, Port string
	// TLS is nil for plain HTTP.
	TLS *tls.Config
}

// Loopback reports whether only this machine can reach the listener.
func (l Listener) Loopback() bool {
	address, err := netip.ParseAddr(l.Host)
	return err == nil && address.IsLoopback()
}

// Certified reports whether every client must show a certificate.
func (l Listener) Certified() bool {
	return l.TLS != nil && l.TLS.ClientAuth == tls.RequireAndVerifyClientCert
}

// Topic is where the workers of the group keep their connectors.
func (w *Worker) Topic() string { return workerTopicPrefix + w.Group }

const workerTopicPrefix = "__walpost-worker."

// LoadWorker reads the file of a Kafka Connect worker, with overrides in the form key=value. Its error is an [*Error].
func LoadWorker(path string, set []string) (*Worker, error) {
	l := &loader{report: &report{}, file: path, files: map[string][]*entry{}}
	own := &part{at: Place{File: path}, entries: l.readWorker(path)}
	if err := l.err(); err != nil {
		return nil, err
	}
	l.document = &document{parts: []*part{own}}
	l.admit(own.entries, ownLayer)
	l.override(set)

	s := l.settings(own)
	s.table = workerTable()
	if s.lookup("connector.class") != nil {
		s.fail("connector.class", `this is a connector's file; run it with "walpost connect", or give the worker its own file and post the connector to it`)
		return nil, l.err()
	}
	w := readWorkerSettings(s)
	for _, e := range own.entries {
		inherited := *e
		inherited.layer, inherited.used = workerLayer, true
		// A connector could have a database's password sent to a host of its own choice.
		if !strings.HasPrefix(e.key, "database.") && !strings.HasPrefix(e.key, "connection.") {
			w.defaults = append(w.defaults, inherited)
		}
		l.judgeWorkerEntry(e, s.table, w)
	}
	if err := l.err(); err != nil {
		return nil, err
	}
	slices.Sort(w.Ignored)
	w.Ignored, w.Warnings = slices.Compact(w.Ignored), inOrder(l.warnings)
	return w, nil
}

// judgeWorkerEntry deals with what the worker itself has not read, and leaves the rest to its connectors.
func (l *loader) judgeWorkerEntry(e *entry, own *table, w *Worker) {
	e.layer = workerLayer
	rows := []*property{own.find(e.key), sourceTable().find(e.key), sinkTable().find(e.key)}
	row := cmp.Or(rows...)
	value := strings.TrimSpace(e.value)
	switch {
	case e.used, slices.ContainsFunc(rows, func(row *property) bool { return row != nil && row.support == isSupported }):
	case strings.HasPrefix(e.key, "access.control.") && value != "":
		l.warn(e.at, e.key, "has no effect: a browser page from another origin cannot use the API")
	case row != nil && row.support == isRefused && value != "" && indexFold(row.values, value) < 0:
		l.fail(e.at, e.key, "is not supported: %s", plain(row.doc))
	// A slip in the name of a property of the API could leave that open.
	case (row == nil || strings.HasPrefix(e.key, "rest.") || strings.HasPrefix(e.key, httpsPrefix)) && l.failUnknown(e, own):
	case row == nil || row.support == isIgnored:
		w.Ignored = append(w.Ignored, printable(e.key))
	}
}

var groupName = regexp.MustCompile(`^[\w.-]{0,200}$`)

func readWorkerSettings(s *settings) *Worker {
	s.require("group.id", "bootstrap.servers")
	w := &Worker{
		Group:          s.text("group.id"),
		Kafka:          s.readKafka(s.brokers("bootstrap.servers")),
		Replicas:       int16(s.integer("config.storage.replication.factor", -1, math.MaxInt16)),
		Users:          readUsers(s),
		AdvertisedHost: s.text("rest.advertised.host.name"),
		AdvertisedPort: s.text("rest.advertised.port"),
		fence:          readFence(s),
	}
	if !groupName.MatchString(w.Group) {
		s.fail("group.id", "becomes part of a topic's name, so it may have up to 200 letters, digits, dots, hyphens and underscores")
	}
	s.converter("key") // A mistake in these would otherwise show only when a connector is posted.
	s.converter("value")
	readListeners(s, w)
	for _, host := range append(s.list("rest.allowed.hosts"), w.AdvertisedHost) {
		if host != "" {
			w.Hosts = append(w.Hosts, strings.ToLower(host))
		}
	}
	return w
}

// readUsers takes the format of Kafka's PropertyFileLoginModule. That admits everybody if the file is empty; we refuse it.
func readUsers(s *settings) map[string]Secret {
	const name, extensions = "rest.basic.auth.file", "rest.extension.classes"
	path := s.text(name)
	for _, class := range s.list(extensions) {
		switch simpleName(class) {
		case "BasicAuthSecurityRestExtension":
			if path == "" {
				s.fail(extensions, "asks for passwords; name their file, which the JAAS configuration gives as file=, in %s", name)
			}
		case "DebeziumConnectRestExtension":
			s.note(extensions, "the routes under /debezium are not served")
		default:
			s.fail(extensions, "%q is not supported: %s; use %s or client certificates", class, plain(noJava), name)
		}
	}
	if path == "" {
		return nil
	}
	users := map[string]Secret{}
	text, err := readProperties(path)
	if err != nil {
		s.fail(name, "cannot read %s: %v", path, err)
		return users
	}
	for _, e := range parseProperties(path, text, s.report) {
		if users[e.key] = Secret(e.value); e.value == "" {
			s.report.fail(e.at, "", "this user has no password")
		}
	}
	if len(users) == 0 {
		s.fail(name, "%s names no user; write a line such as admin: PASSWORD", path)
	}
	return users
}

func readListeners(s *settings, w *Worker) {
	name, addresses := "listeners", s.list("listeners")
	if host, port := s.text("rest.host.name"), s.integer("rest.port", 0, math.MaxUint16); !s.isSet(name) {
		name, addresses = "rest.host.name", []string{"http://" + net.JoinHostPort(cmp.Or(host, "127.0.0.1"), strconv.Itoa(port))}
	}
	if addresses == nil {
		s.fail(name, "names no address")
	}
	optedOut := s.boolean("rest.allow.unauthenticated")
	for _, address := range addresses {
		scheme, rest, _ := strings.Cut(strings.ToLower(address), "://")
		host, port, _ := net.SplitHostPort(strings.TrimSuffix(rest, "/"))
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || (scheme != "http" && scheme != "https") {
			s.fail(name, "%q is not of the form http://host:port or https://host:port", address)
			continue
		}
		if host == "localhost" { // A resolver could make anything of it.
			host = "127.0.0.1"
		}
		listener := Listener{Host: host, Port: port}
		if scheme == "https" {
			listener.TLS = readServerTLS(s)
		}
		switch {
		case listener.Loopback(), listener.Certified():
		case w.Users == nil && !optedOut:
			s.fail(name, "%s can be reached from other machines, and whoever reaches it controls the connectors. Set rest.basic.auth.file; "+
				"or use https with listeners.https.ssl.client.auth=required; or, where the network keeps others out, set rest.allow.unauthenticated=true", address)
		case w.Users != nil && listener.TLS == nil:
			s.note(name, "%s takes passwords in the clear; use https", address)
		}
		if host != "" {
			w.Hosts = append(w.Hosts, host)
		}
		w.Listeners = append(w.Listeners, listener)
	}
}

// readServerTLS follows Kafka Connect: if any property has the prefix, none without it counts.
func readServerTLS(s *settings) *tls.Config {
	if s.hasAny(httpsPrefix + "ssl.") {
		s = s.under(httpsPrefix)
	}
	client := s.tls()
	if client == nil || client.GetClientCertificate == nil {
		if !s.isSet("ssl.keystore.location") && !s.isSet("ssl.keystore.key") {
			s.report.fail(s.at, httpsPrefix+"ssl.keystore.location", "is required for https: a file with the worker's key and certificate")
		}
		return nil
	}
	server := &tls.Config{
		MinVersion: client.MinVersion, MaxVersion: client.MaxVersion, ClientCAs: client.RootCAs,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return client.GetClientCertificate(nil) },
	}
	const name = "ssl.client.auth"
	switch mode := strings.ToLower(s.text(name)); {
	case mode == "" || mode == "none":
	case mode != "required" && mode != "requested":
		s.fail(name, "%q is not supported; use none, requested or required", mode)
	case server.ClientCAs == nil: // Anybody can get a certificate from the system's authorities.
		s.fail(name, "needs ssl.truststore.location beside it: a file with the authority that signs the clients' certificates")
	case mode == "required":
		server.ClientAuth = tls.RequireAndVerifyClientCert
	default:
		server.ClientAuth = tls.VerifyClientCertIfGiven
	}
	return server
}
