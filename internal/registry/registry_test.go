package registry_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/registry"
)

const topic, subject = "shop.public.orders", "shop.public.orders-value"

var (
	id       = envelope.Field{Name: "id", Schema: &envelope.Schema{Type: envelope.Int32}}
	note     = envelope.Field{Name: "note", Schema: &envelope.Schema{Type: envelope.String, Optional: true}}
	quantity = envelope.Field{Name: "quantity", Schema: &envelope.Schema{Type: envelope.Int32}}
)

func row(fields ...envelope.Field) *envelope.Schema {
	return &envelope.Schema{Type: envelope.Struct, Name: topic + ".Value", Fields: fields}
}

func fake(t *testing.T, options ...srfake.Option) *srfake.Registry {
	r := srfake.New(options...)
	t.Cleanup(r.Close)
	return r
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func automatic(urls ...string) *config.Registry {
	return &config.Registry{URLs: urls, Subjects: config.TopicName, AutoRegister: true}
}

func client(t *testing.T, cfg *config.Registry) *registry.Client {
	t.Helper()
	c, err := registry.New(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func header(t *testing.T, cfg *config.Registry, schema *envelope.Schema) ([]byte, error) {
	t.Helper()
	return client(t, cfg).Header(t.Context(), topic, registry.Value, schema)
}

func schemaID(t *testing.T, cfg *config.Registry, schema *envelope.Schema) int {
	t.Helper()
	framed, err := header(t, cfg, schema)
	if err != nil || len(framed) != 5 || framed[0] != 0 {
		t.Fatalf("got header %x, %v", framed, err)
	}
	return int(binary.BigEndian.Uint32(framed[1:]))
}

func wantError(t *testing.T, err error, transient bool, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q is not in: %v", part, err)
		}
	}
	if registry.Transient(err) != transient {
		t.Errorf("transient is %t for: %v", !transient, err)
	}
}

func TestEachStrategyNamesItsSubject(t *testing.T) {
	for strategy, want := range map[config.SubjectStrategy]string{
		config.TopicName:       "orders-key",
		config.RecordName:      "shop.public.orders.Value",
		config.TopicRecordName: "orders-shop.public.orders.Value",
	} {
		r := fake(t)
		cfg := automatic(r.URL())
		cfg.Subjects = strategy
		if _, err := client(t, cfg).Header(t.Context(), "orders", registry.Key, row(id)); err != nil || !r.SubjectExists(want) {
			t.Errorf("%s did not register %s: %v", strategy, want, err)
		}
	}
}

func TestASchemaKeepsItsIDAndANewOneGetsAVersion(t *testing.T) {
	r := fake(t)
	cfg := automatic(r.URL())
	first, second := schemaID(t, cfg, row(id)), schemaID(t, cfg, row(id, note))
	if latest, _ := r.GetSchema(subject, 2); first == second || latest.ID != second {
		t.Errorf("got ids %d and %d, and version 2 has %d", first, second, latest.ID)
	}
	if again := schemaID(t, cfg, row(id)); again != first {
		t.Errorf("the first schema has id %d, then %d", first, again)
	}
}

func TestNormalizeIsAskedForOnlyIfSet(t *testing.T) {
	for _, normalize := range []bool{false, true} {
		r := fake(t)
		cfg := automatic(serve(t, func(w http.ResponseWriter, request *http.Request) {
			if got := request.URL.Query().Get("normalize") == "true"; got != normalize {
				t.Errorf("with normalize.schemas=%t: %s", normalize, request.URL)
			}
			r.Handler().ServeHTTP(w, request)
		}))
		cfg.Normalize = normalize
		schemaID(t, cfg, row(id))
	}
}

func TestWithoutAutoRegistrationASchemaIsOnlyLookedUp(t *testing.T) {
	r := fake(t)
	known, cfg := schemaID(t, automatic(r.URL()), row(id)), &config.Registry{URLs: []string{r.URL()}}
	if got := schemaID(t, cfg, row(id)); got != known {
		t.Errorf("got id %d, want %d", got, known)
	}
	_, err := header(t, cfg, row(id, note))
	wantError(t, err, false, subject, `column "note"`, "auto.register.schemas is false", `{"type":"record"`)
	if _, ok := r.GetSchema(subject, 2); ok {
		t.Error("a version was registered")
	}
}

func TestUseLatestTakesTheNewestVersionThatFits(t *testing.T) {
	r := fake(t)
	cfg := &config.Registry{URLs: []string{r.URL()}, UseLatest: true}
	_, err := header(t, cfg, row(id))
	wantError(t, err, false, "no version of subject "+subject, "it has none")

	for i, fields := range []string{
		`{"name":"id","type":"int"}`,
		`{"name":"id","type":"int","doc":"the order's number"}`,
		`{"name":"id","type":"int"},{"name":"note","type":["null","string"],"default":null}`,
	} {
		r.SeedSchema(subject, i+1, 11+i, sr.Schema{Schema: `{"type":"record","name":"Order","fields":[` + fields + `]}`})
	}
	if before, after := schemaID(t, cfg, row(id)), schemaID(t, cfg, row(id, note)); before != 12 || after != 13 {
		t.Errorf("got ids %d and %d, want 12 and 13", before, after)
	}
	_, err = header(t, cfg, row(id, note, quantity))
	wantError(t, err, false, `with version 3, column "quantity" is written but not read`)
}

func TestARefusalNamesColumnAndRule(t *testing.T) {
	for rule, c := range map[sr.CompatibilityLevel]struct {
		refused *envelope.Schema
		want    string
	}{
		sr.CompatBackward: {row(quantity), `when the new schema reads version 2, column "quantity" is not written, and has no default`},
		sr.CompatForward:  {row(quantity), `when version 2 reads the new schema, column "id" is not written, and has no default`},
		sr.CompatBackwardTransitive: {
			row(id, envelope.Field{Name: "note", Schema: &envelope.Schema{Type: envelope.Int32, Optional: true}}),
			`reads version 1, column "note" is written as nullable string but read as nullable int32`,
		},
	} {
		r := fake(t, srfake.WithGlobalCompat(rule))
		schemaID(t, automatic(r.URL()), row(id, note))
		schemaID(t, automatic(r.URL()), row(id))
		// The fake applies no rule by itself.
		strict := serve(t, func(w http.ResponseWriter, request *http.Request) {
			if request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/versions") {
				http.Error(w, `{"error_code":0,"message":"incompatible"}`, http.StatusConflict)
				return
			}
			r.Handler().ServeHTTP(w, request)
		})
		_, err := header(t, automatic(strict), c.refused)
		wantError(t, err, false, subject, "rule "+rule.String()+":", c.want)
	}
}

func TestPassingFaultsAreRetriedAtEachURL(t *testing.T) {
	t.Parallel()
	r := fake(t)
	var requests atomic.Int32
	flaky := serve(t, func(w http.ResponseWriter, request *http.Request) {
		switch requests.Add(1) {
		case 1:
			w.WriteHeader(http.StatusTooManyRequests)
		case 2:
			panic(http.ErrAbortHandler)
		default:
			r.Handler().ServeHTTP(w, request)
		}
	})
	unwell := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	schemaID(t, automatic(unwell, flaky), row(id))

	_, err := header(t, automatic(unwell), row(id))
	wantError(t, err, true, unwell, "status 503")
}

func TestAStoppedRegistryIsAPassingFault(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.NotFoundHandler())
	server.Close()
	wantError(t, client(t, automatic(server.URL)).Ping(t.Context()), true, server.URL, "check that it is running")
}

func TestAServerThatIsNoRegistryIsNamed(t *testing.T) {
	for _, handler := range []http.HandlerFunc{
		http.NotFound,
		func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Welcome</html>") },
		func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") },
		func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) },
		func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Repeat(" ", 33<<20), `{"id":1}`) },
	} {
		_, err := header(t, automatic(serve(t, handler)), row(id))
		wantError(t, err, false, "schema.registry.url is the root of Confluent's API")
	}
}

func TestCredentialsAreSentAndNeverRepeated(t *testing.T) {
	const password, token = "pa:ss word", "t0ken"
	basic := base64.StdEncoding.EncodeToString([]byte("app:" + password))
	echo := serve(t, func(w http.ResponseWriter, request *http.Request) {
		_, sent, _ := request.BasicAuth()
		http.Error(w, "bad credentials "+request.Header.Get("Authorization")+" "+sent, http.StatusUnauthorized)
	})
	for authorization, cfg := range map[string]*config.Registry{
		"Basic " + basic:  {User: "app", Password: password, AutoRegister: true},
		"Bearer " + token: {Token: token, AutoRegister: true},
	} {
		cfg.URLs = []string{fake(t, srfake.WithAuth(authorization)).URL()}
		schemaID(t, cfg, row(id))

		cfg.URLs = []string{echo}
		err := client(t, cfg).Ping(t.Context())
		wantError(t, err, false, "status 401: bad credentials", "basic.auth.user.info")
		for _, secret := range []string{password, token, basic} {
			if strings.Contains(err.Error(), secret) {
				t.Errorf("a secret is in: %v", err)
			}
		}
	}
}

func TestTLSNeedsBothSidesToTrustTheOther(t *testing.T) {
	server := httptest.NewUnstartedServer(fake(t).Handler())
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)

	cfg := automatic(server.URL)
	wantError(t, client(t, cfg).Ping(t.Context()), false, "schema.registry.ssl.truststore.location")
	cfg.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	cfg.TLS.RootCAs.AddCert(server.Certificate())
	wantError(t, client(t, cfg).Ping(t.Context()), false, "schema.registry.ssl.keystore.location")
	cfg.TLS.Certificates = server.TLS.Certificates
	schemaID(t, cfg, row(id))
}

func decoder(t *testing.T, url string) *registry.Decoder {
	t.Helper()
	d, err := registry.NewDecoder(automatic(url))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestRecordsDecodeToJSONWithOneRequestForEachSchema(t *testing.T) {
	r := fake(t)
	r.SeedSchema("Row", 1, 1, sr.Schema{Schema: `{"type":"record","name":"Row","namespace":"shop","fields":[{"name":"id","type":"int"}]}`})
	r.SeedSchema(subject, 1, 258, sr.Schema{
		Schema:     `{"type":"record","name":"Envelope","fields":[{"name":"after","type":["null","shop.Row"]}]}`,
		References: []sr.SchemaReference{{Name: "shop.Row", Subject: "Row", Version: 1}},
	})
	d := decoder(t, r.URL())
	text, first, err := d.AppendJSON(t.Context(), nil, []byte{0, 0, 0, 1, 2, 2, 14})
	if err != nil {
		t.Fatal(err)
	}
	r.Close()
	text, second, err := d.AppendJSON(t.Context(), text, []byte{0, 0, 0, 1, 2, 0})
	if want := `{"after":{"id":7}}{"after":null}`; err != nil || string(text) != want || first != second {
		t.Errorf("got %s, %v, with schemas %p and %p; want %s", text, err, first, second, want)
	}
}

func TestTheDecoderTellsBadRecordsFromABadRegistry(t *testing.T) {
	t.Parallel()
	type registryFault interface {
		error
		Temporary() bool
	}
	r := fake(t)
	r.SeedSchema("text", 1, 1, sr.Schema{Schema: `"string"`})
	r.SeedSchema("proto", 1, 2, sr.Schema{Schema: `syntax = "proto3";`, Type: sr.TypeProtobuf})
	for data, want := range map[string]string{
		`{"id":1}`:                             "not Avro in Confluent's wire format",
		"\x00\x00\x00":                         "not Avro in Confluent's wire format",
		"\x00\x00\x00\x00\x00\x00\x00\x00\x01": "whose ids have four bytes",
		"\x00\x00\x00\x00\x01\x08ab":           "cut off",
		"\x00\x00\x00\x00\x02":                 "its type is PROTOBUF",
		"\x00\x00\x00\x00\x63":                 "reading schema 99: status 404",
	} {
		_, _, err := decoder(t, r.URL()).AppendJSON(t.Context(), nil, []byte(data))
		wantError(t, err, false, want)
		if _, ok := errors.AsType[registryFault](err); ok {
			t.Errorf("blames the registry: %v", err)
		}
	}

	good := []byte("\x00\x00\x00\x00\x01\x00")
	for status, temporary := range map[int]bool{http.StatusForbidden: false, http.StatusBadGateway: true} {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
		_, _, err := decoder(t, url).AppendJSON(t.Context(), nil, good)
		if fault, ok := errors.AsType[registryFault](err); !ok || fault.Temporary() != temporary {
			t.Errorf("after status %d: %v", status, err)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, _, err := decoder(t, r.URL()).AppendJSON(ended, nil, good)
	wantError(t, err, true)
}
