package worker_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/certs/certtest"
)

func login(user, password string) props {
	return props{"Authorization": "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))}
}

func TestAPasswordIsAskedForEverywhereButAtHealth(t *testing.T) {
	t.Parallel()
	w := startWorker(t, newGroup(t), props{"rest.basic.auth.file": stack.WriteFile(t, "users", "\uFEFFadmin: opensesame\r\nci=other\r\n")})
	for _, path := range []string{"/", "/connectors", "/metrics", "/readyz"} {
		for _, header := range []props{nil, login("admin", "other"), login("nobody", ""), login("", "")} {
			w.with(header).want(t, 401, "GET", path, nil, `"error_code":401`)
		}
		w.with(login("admin", "opensesame")).want(t, 200, "GET", path, nil)
	}
	w.want(t, 401, "GET", "/health/../connectors", nil)
	w.want(t, 200, "GET", "/health", nil)
	w.with(login("ci", "other")).with(props{"Host": "connect.example.com"}).want(t, 200, "GET", "/", nil)
	// A browser sends a password that it knows along with any page's request.
	w.with(login("ci", "other")).with(props{"Sec-Fetch-Site": "cross-site"}).want(t, 403, "POST", "/connectors/x/restart", nil)
}

// selfSigned returns an identity for 127.0.0.1, and a file with its key and certificate.
func selfSigned(t *testing.T) (tls.Certificate, string) {
	t.Helper()
	text := certtest.SelfSigned()
	identity, err := tls.X509KeyPair([]byte(text), []byte(text))
	stack.Check(t, "reading a certificate", err)
	return identity, stack.WriteFile(t, "identity.pem", text)
}

func TestOnlyATrustedCertificateGetsIn(t *testing.T) {
	t.Parallel()
	server, serverFile := selfSigned(t)
	friend, friendFile := selfSigned(t)
	stranger, _ := selfSigned(t)
	addr := stack.FreeAddr(t)
	startWorker(t, newGroup(t), props{
		"listeners": "https://" + addr, "listeners.https.ssl.client.auth": "required",
		"listeners.https.ssl.keystore.location": serverFile, "listeners.https.ssl.truststore.location": friendFile,
	})
	showing := func(identity *tls.Certificate) api {
		cfg := &tls.Config{RootCAs: x509.NewCertPool(), GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return identity, nil }}
		cfg.RootCAs.AddCert(server.Leaf)
		return api{url: "https://" + addr, client: &http.Client{Transport: &http.Transport{TLSClientConfig: cfg}}}
	}
	showing(&friend).want(t, 200, "GET", "/connectors", nil)
	for _, identity := range []*tls.Certificate{{}, &stranger} {
		if got, err := showing(identity).try(t, "GET", "/connectors", nil); err == nil {
			t.Errorf("a stranger got %d %s", got.status, got.text)
		}
	}
}

func TestABrowserPageFromAnotherOriginCannotDriveTheAPI(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	w := startWorker(t, newGroup(t), props{"rest.allowed.hosts": "*.Example.org", "access.control.allow.origin": "*"})
	w.want(t, 201, "POST", "/connectors", stoppedRequest("orders", s.Connector()))
	_, port, _ := strings.Cut(w.addr, ":")
	rebound := props{"Host": "page.example.com:" + port, "Origin": "http://page.example.com:" + port, "Sec-Fetch-Site": "same-origin"}

	for _, header := range []props{{"Origin": "http://page.example.com"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, rebound} {
		w.with(header).want(t, 403, "POST", "/connectors/orders/restart", nil)
		w.with(header).want(t, 403, "DELETE", "/connectors/orders", nil)
		if got := w.with(header).do(t, "OPTIONS", "/connectors", nil); got.header.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("a preflight request is allowed: %v", got.header)
		}
	}
	w.with(props{"Content-Type": "text/plain"}).want(t, 415, "POST", "/connectors", request("form", s.Connector()))
	for _, host := range []string{rebound["Host"], "localhost.example.com", "127.0.0.1.example.com", "notexample.org", "printer"} {
		w.with(props{"Host": host}).want(t, 403, "GET", "/connectors/orders", nil, "rest.allowed.hosts")
	}
	for _, host := range []string{"LocalHost:" + port, "[::1]:" + port, "connect.example.org."} {
		w.with(props{"Host": host}).want(t, 200, "GET", "/connectors", nil, `["orders"]`)
	}
}

func TestBadBodiesAreRefusedWithTheCure(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	w := startWorker(t, newGroup(t))
	for body, cure := range map[string]string{
		``:                         "not valid JSON",
		"{\n\"name\": hunter2}":    "on line 2",
		`{} {}`:                    "not valid JSON",
		`null`:                     "must be like",
		`[]`:                       "must be like",
		`{"name": "x"}`:            "must be like",
		`{"connector.class": "x"}`: "must be like",
		"{\"name\": \"\xe9\"}":     "UTF-8",
		strings.Repeat("[", 1e5):   "not valid JSON",
		`{"name": "x", "config": {"topics": ["a"]}}`:            "commas",
		`{"name": "x", "config": {}, "initial_state": "later"}`: "STOPPED",
	} {
		if got := w.want(t, 400, "POST", "/connectors", body, cure); strings.Contains(got.text, "hunter2") {
			t.Errorf("the reply quotes the body: %s", got.text)
		}
	}
	w.want(t, 400, "PUT", "/connectors/x/config", request("x", s.Connector()), "properties alone")
	w.want(t, 400, "POST", "/connectors", request("x", s.Connector(), props{"table.include.lsit": "a", "snapshot.mode": "b"}), "2 error(s)", "did you mean table.include.list?")
	w.want(t, 400, "POST", "/connectors", request(strings.Repeat("x", 256), s.Connector()), "255 bytes")

	many := func(prefix string) props {
		properties := props{}
		for i := range 1500 {
			properties[prefix+strconv.Itoa(i)] = "x"
		}
		return properties
	}
	w.want(t, 201, "POST", "/connectors", stoppedRequest("many", s.Connector(), many("internal.a")))
	w.want(t, 400, "PATCH", "/connectors/many/config", many("internal.b"), "2000 properties")

	large := strings.Repeat("x", 300<<10)
	w.want(t, 413, "POST", "/connectors", request("x", s.Connector(), props{"internal.a": large, "internal.b": large}), "512 KiB")
	w.want(t, 201, "POST", "/connectors", stoppedRequest("x", s.Connector(), props{"internal.a": large}))
	w.want(t, 413, "PATCH", "/connectors/x/config", props{"internal.b": large}, "512 KiB")
	w.want(t, 200, "PATCH", "/connectors/x/config", "\uFEFF{\"internal.a\": null,\r\n\"snapshot.max.threads\": 3}", `"snapshot.max.threads":"3"`)
}
