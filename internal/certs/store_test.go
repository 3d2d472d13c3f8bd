package certs

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

const password = "password"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// samples returns one key and its certificate in several formats. The files of real tools are in integration/security.
func samples() map[string][]byte {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "client"}}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	withKey := func(kind string, der []byte) []byte {
		return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})...)
	}
	text := withKey("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key)))

	var jks bytes.Buffer
	store := keystore.New()
	entry := keystore.PrivateKeyEntry{PrivateKey: must(x509.MarshalPKCS8PrivateKey(key)), CertificateChain: []keystore.Certificate{{Type: "X509", Content: certificate}}}
	must(0, store.SetPrivateKeyEntry("client", entry, []byte(password)))
	must(0, store.Store(&jks, []byte(password)))
	return map[string][]byte{
		"PEM":                  text,
		"PEM without breaks":   bytes.ReplaceAll(text, []byte("\n"), nil),
		"PEM with written \\n": bytes.ReplaceAll(text, []byte("\n"), []byte(`\n`)),
		"encrypted PEM":        withKey("ENCRYPTED PRIVATE KEY", must(pkcs8.MarshalPrivateKey(key, []byte(password), nil))),
		"PKCS#12":              must(pkcs12.Modern.Encode(key, must(x509.ParseCertificate(certificate)), nil, password)),
		"JKS":                  jks.Bytes(),
	}
}

func TestAnIdentityIsRecognisedByItsContent(t *testing.T) {
	for name, data := range samples() {
		store := Store{Password: password, KeyPassword: password}
		if err := store.Add(data); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if identity, err := store.Identity(); err != nil || identity.Leaf.Subject.CommonName != "client" || len(identity.Certificate) != 1 {
			t.Errorf("%s: %v, %v", name, identity, err)
		}
	}
}

func TestAFileThatIsCutShortGivesNoIdentity(t *testing.T) {
	for name, data := range samples() {
		for length := range len(data) - len(`-\n`) {
			store := Store{Password: password, KeyPassword: password}
			if store.Add(data[:length]) != nil {
				continue
			}
			if _, err := store.Identity(); err == nil {
				t.Fatalf("%s is read from %d of %d bytes", name, length, len(data))
			}
		}
	}
}

func FuzzStore(f *testing.F) {
	for name, data := range samples() {
		if strings.HasPrefix(name, "PEM") || name == "JKS" { // The others say how long to hash, which a fuzzer makes endless.
			f.Add(data)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		store := Store{KeyPassword: password}
		if store.Add(data) != nil {
			return
		}
		if identity, err := store.Identity(); err == nil && !bytes.Equal(identity.Certificate[0], identity.Leaf.Raw) {
			t.Error("the chain does not start with the key's certificate")
		}
	})
}
