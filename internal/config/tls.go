package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/walpost/walpost/internal/certs"
)

// tls reads the ssl.* properties of a Java client. It returns nil if there are none.
func (s *settings) tls() *tls.Config {
	if !s.hasAny("ssl.") {
		return nil
	}
	s = s.below("ssl.")
	choice[string](s, "truststore.type")
	choice[string](s, "keystore.type")
	cfg := &tls.Config{MinVersion: tls.VersionTLS12}
	switch versions := s.choices("enabled.protocols"); {
	case !slices.Contains(versions, "TLSv1.3"):
		cfg.MaxVersion = tls.VersionTLS12
	case !slices.Contains(versions, "TLSv1.2"):
		cfg.MinVersion = tls.VersionTLS13
	}

	if trusted := s.material("truststore.certificates", "truststore.location"); trusted != nil {
		cfg.RootCAs = s.roots(*trusted, "truststore.password")
	}
	key, chain := s.material("keystore.key", "keystore.location"), s.material("keystore.certificate.chain", "")
	s.identity(cfg, key, chain, "keystore.key", "keystore.password", "key.password")

	// This is the one property whose empty value is not its default.
	const algorithm = "endpoint.identification.algorithm"
	if s.lookup(algorithm) != nil && (!s.isSet(algorithm) || choice[string](s, algorithm) != "https") {
		certs.SkipHostCheck(cfg)
	}
	return cfg
}

// databaseTLS reads the ssl* options of PostgreSQL's clients. Given roots, libpq checks the server under
// sslmode=require too, and the JDBC driver does not.
func (s *settings) databaseTLS(mode SSLMode, likeLibpq bool) *tls.Config {
	cfg := &tls.Config{MinVersion: tls.VersionTLS12}
	key, chain := s.material("", "sslkey"), s.material("", "sslcert")
	s.identity(cfg, key, chain, "sslkey", "sslpassword", "sslpassword")

	verify := mode == SSLVerifyCA || mode == SSLVerifyFull || (mode == SSLRequire && likeLibpq && s.isSet("sslrootcert"))
	system := s.text("sslrootcert") == "system"
	switch factory := s.text("sslfactory"); simpleName(factory) {
	case "", "LibPQFactory":
	case "DefaultJavaSSLFactory":
		verify, system = true, !s.isSet("sslrootcert") || system
	case "NonValidatingFactory":
		if verify {
			s.fail("sslfactory", "checks no certificate, which sslmode=%s demands; remove it, or use sslmode=require", mode)
		}
	default:
		s.fail("sslfactory", "%q is not supported; name the files in sslrootcert, sslcert and sslkey instead", factory)
	}
	if !verify {
		if s.isSet("sslrootcert") {
			s.note("sslrootcert", "the server is not checked against it under sslmode=%s; use verify-full", mode)
		}
		cfg.InsecureSkipVerify = true
		return cfg
	}
	if !system {
		cfg.RootCAs = s.databaseRoots(mode)
	}
	if mode != SSLVerifyFull {
		certs.SkipHostCheck(cfg)
	}
	return cfg
}

// databaseRoots returns nil for the system's roots.
func (s *settings) databaseRoots(mode SSLMode) *x509.CertPool {
	if trusted := s.material("", "sslrootcert"); trusted != nil {
		return s.roots(*trusted, "sslpassword")
	}
	if home, err := os.UserHomeDir(); err == nil {
		usual := material{property: "sslrootcert", path: filepath.Join(home, ".postgresql", "root.crt")}
		if _, err := os.Stat(usual.path); err == nil {
			return s.roots(usual, "sslpassword")
		}
	}
	if mode == SSLVerifyCA { // Anybody can get a certificate from the system's authorities.
		s.fail("sslrootcert", "is required under sslmode=verify-ca: a file with the certificate of the server's authority")
	}
	return nil
}

// material is certificates or a key, in a property or in the file that a property names.
type material struct{ property, text, path string }

// material returns nil if neither property is set. A name may be empty.
func (s *settings) material(inline, file string) *material {
	var text, path string
	if inline != "" {
		text = s.text(inline)
	}
	if file != "" {
		path = s.text(file)
	}
	switch {
	case text != "" && path != "":
		s.fail(inline, "cannot be set together with %s; keep one of them", s.lookup(file).key)
	case text != "":
		return &material{property: inline, text: text}
	case path != "" && s.mayRead(file, path):
		return &material{property: file, path: path}
	}
	return nil
}

// materialError is a failure that one property is to blame for.
type materialError struct {
	property string
	error
}

func (e materialError) Unwrap() error { return e.error }

func (m material) addTo(store *certs.Store) error {
	data, err := []byte(m.text), error(nil)
	if m.path != "" {
		data, err = readFile(m.path)
	}
	if err == nil {
		if text, notText := decodeText(data); notText == nil && strings.Contains(text, "-----BEGIN") {
			data = []byte(text)
		}
		err = store.Add(data)
	}
	if err != nil {
		return materialError{m.property, fmt.Errorf("cannot read %s: %w", cmp.Or(m.path, "its text"), err)}
	}
	return nil
}

func (s *settings) roots(m material, password string) *x509.CertPool {
	store := &certs.Store{Password: s.text(password), SkipKeys: true}
	err := m.addTo(store)
	var pool *x509.CertPool
	if err == nil {
		pool, err = store.Pool()
	}
	s.blame(err, m.property, password, password)
	return pool
}

// identity gives cfg the client's certificate, if there is one. The chain may be in the key's file.
func (s *settings) identity(cfg *tls.Config, key, chain *material, keyProperty, storePassword, keyPassword string) {
	if key == nil && chain == nil {
		return
	}
	empty := certs.Store{Password: s.text(storePassword)}
	empty.KeyPassword = cmp.Or(s.text(keyPassword), empty.Password)
	err := certs.Present(cfg, func() (*tls.Certificate, error) {
		store := empty
		for _, m := range []*material{key, chain} {
			if m == nil {
				continue
			}
			if err := m.addTo(&store); err != nil {
				return nil, err
			}
		}
		return store.Identity()
	})
	if key != nil {
		keyProperty = key.property
	}
	s.blame(err, keyProperty, storePassword, keyPassword)
}

// blame records err, if there is one, against the property that can mend it.
func (s *settings) blame(err error, property, storePassword, keyPassword string) {
	if m, ok := errors.AsType[materialError](err); ok {
		property = m.property
	}
	switch {
	case errors.Is(err, certs.ErrStorePassword):
		property = storePassword
	case errors.Is(err, certs.ErrKeyPassword):
		property = keyPassword
	}
	if err != nil {
		s.fail(property, "%v", err)
	}
}
