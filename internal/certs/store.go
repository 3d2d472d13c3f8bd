// Package certs reads certificates and keys in the formats that users of Java and PostgreSQL have, and checks
// servers as those users' clients do.
package certs

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

// The errors of a password that is missing or wrong.
var (
	ErrStorePassword = errors.New("the password of the file is missing or wrong")
	ErrKeyPassword   = errors.New("the password of the key is missing or wrong")
)

// Store gathers what one or more files hold.
type Store struct {
	// Password opens a PKCS#12 or JKS file, and KeyPassword a key that is encrypted on its own.
	Password, KeyPassword string
	// SkipKeys passes over keys, which a list of trusted certificates has no use for.
	SkipKeys bool

	certificates []*x509.Certificate
	keys         []crypto.PrivateKey
}

// Add reads PEM, DER, PKCS#12 or JKS. It goes by the content, since a file called .jks is often PKCS#12.
func (s *Store) Add(data []byte) error {
	var pfx struct {
		Version int
		Content struct{ Type asn1.ObjectIdentifier }
	}
	switch _, notPFX := asn1.Unmarshal(data, &pfx); {
	case bytes.HasPrefix(data, []byte{0xFE, 0xED, 0xFE, 0xED}):
		return s.addJKS(data)
	case bytes.HasPrefix(data, []byte{0xCE, 0xCE, 0xCE, 0xCE}):
		return errors.New("JCEKS is not supported; convert it with keytool -importkeystore -deststoretype PKCS12")
	case notPFX == nil && pfx.Version == 3:
		return s.addPKCS12(data)
	case bytes.Contains(data, []byte("-----BEGIN")):
		return s.addPEM(string(data))
	case s.addCertificates(data) == nil && len(data) > 0:
		return nil
	}
	err := s.addKey(data)
	if errors.Is(err, errNotKey) {
		return errors.New("it is neither PEM, DER, PKCS#12 nor JKS")
	}
	return err
}

func (s *Store) addCertificates(der []byte) error {
	certificates, err := x509.ParseCertificates(der)
	s.certificates = append(s.certificates, certificates...)
	return err
}

func (s *Store) addKey(der []byte) error {
	if s.SkipKeys {
		return nil
	}
	key, err := parseKey(der, s.KeyPassword)
	if err == nil {
		s.keys = append(s.keys, key)
	}
	return err
}

var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)

// addPEM also takes blocks whose line breaks were lost, or became the two characters \n, on the way into a property.
func (s *Store) addPEM(text string) error {
	blocks := pemBlock.FindAllStringSubmatch(strings.ReplaceAll(text, `\n`, "\n"), -1)
	if blocks == nil {
		return errors.New("its PEM text has no END line")
	}
	for _, block := range blocks {
		kind := block[1]
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(block[2]), ""))
		if strict, _ := pem.Decode([]byte(block[0])); strict != nil && strict.Headers["DEK-Info"] != "" && !s.SkipKeys {
			if der, err = decryptTraditional(strict, s.KeyPassword); err != nil {
				return err
			}
		}
		switch {
		case strings.HasSuffix(kind, "PRIVATE KEY") && !s.SkipKeys:
			if err == nil {
				err = s.addKey(der)
			}
		case kind != "CERTIFICATE":
			continue
		case err == nil:
			err = s.addCertificates(der)
		}
		if err != nil {
			return fmt.Errorf("its %s cannot be read: %w", kind, err)
		}
	}
	return nil
}

func (s *Store) addPKCS12(data []byte) error {
	key, first, others, err := pkcs12.DecodeChain(data, s.Password)
	switch {
	case err == nil:
		s.keys, s.certificates = append(s.keys, key), append(append(s.certificates, first), others...)
		return nil
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return ErrStorePassword
	}
	trusted, notTrustStore := pkcs12.DecodeTrustStore(data, s.Password)
	if notTrustStore != nil {
		return fmt.Errorf("%w; convert it to PEM with openssl pkcs12", err)
	}
	s.certificates = append(s.certificates, trusted...)
	return nil
}

func (s *Store) addJKS(data []byte) error {
	jks := keystore.New(keystore.WithOrderedAliases())
	switch err := jks.Load(bytes.NewReader(data), []byte(s.Password)); {
	case err == nil:
	case !strings.Contains(err.Error(), "invalid digest"):
		return fmt.Errorf("it is a damaged JKS file: %w", err)
	case s.Password != "": // Without a password, Java too reads the file unchecked.
		return ErrStorePassword
	}
	for _, alias := range jks.Aliases() {
		chain, _ := jks.GetPrivateKeyEntryCertificateChain(alias)
		if entry, err := jks.GetTrustedCertificateEntry(alias); err == nil {
			chain = append(chain, entry.Certificate)
		}
		for _, certificate := range chain {
			if err := s.addCertificates(certificate.Content); err != nil {
				return fmt.Errorf("its entry %s cannot be read: %w", alias, err)
			}
		}
		if jks.IsPrivateKeyEntry(alias) && !s.SkipKeys {
			entry, err := jks.GetPrivateKeyEntry(alias, []byte(s.KeyPassword))
			if err != nil {
				return ErrKeyPassword
			}
			if err := s.addKey(entry.PrivateKey); err != nil {
				return fmt.Errorf("its entry %s cannot be read: %w", alias, err)
			}
		}
	}
	return nil
}

// Pool returns the certificates as trusted ones.
func (s *Store) Pool() (*x509.CertPool, error) {
	if len(s.certificates) == 0 {
		return nil, errors.New("it holds no certificate")
	}
	pool := x509.NewCertPool()
	for _, certificate := range s.certificates {
		pool.AddCert(certificate)
	}
	return pool, nil
}

// Identity returns the first key with its certificate and that one's issuers, in whatever order they were stored.
func (s *Store) Identity() (*tls.Certificate, error) {
	if len(s.keys) == 0 {
		return nil, errors.New("there is no private key")
	}
	signer, ok := s.keys[0].(crypto.Signer)
	if !ok {
		return nil, errors.New("the private key is of a kind that cannot sign")
	}
	i := slices.IndexFunc(s.certificates, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	})
	if i < 0 {
		return nil, errors.New("no certificate belongs to the private key")
	}
	identity := &tls.Certificate{PrivateKey: signer, Leaf: s.certificates[i]}
	for left := slices.Clone(s.certificates); i >= 0; {
		link := left[i]
		identity.Certificate = append(identity.Certificate, link.Raw)
		left = slices.DeleteFunc(left, link.Equal)
		i = slices.IndexFunc(left, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, link.RawIssuer) })
	}
	return identity, nil
}
