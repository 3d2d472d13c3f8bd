package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
)

// SkipHostCheck makes cfg accept any certificate that its roots have signed, whichever host that is for.
func SkipHostCheck(cfg *tls.Config) {
	roots := cfg.RootCAs
	cfg.InsecureSkipVerify = true
	cfg.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state, roots) }
}

// ForHost returns a copy of cfg for one server. Like Java and libpq, and unlike Go, it goes by the common name
// of a certificate that has no alternative names.
func ForHost(cfg *tls.Config, host string) *tls.Config {
	cfg = cfg.Clone()
	cfg.ServerName = host
	if cfg.InsecureSkipVerify {
		return cfg
	}
	cfg.InsecureSkipVerify = true
	cfg.VerifyConnection = func(state tls.ConnectionState) error {
		if err := verifyChain(state, cfg.RootCAs); err != nil {
			return err
		}
		leaf := *state.PeerCertificates[0]
		if len(leaf.DNSNames) == 0 && len(leaf.IPAddresses) == 0 {
			if ip := net.ParseIP(leaf.Subject.CommonName); ip != nil {
				leaf.IPAddresses = []net.IP{ip}
			} else {
				leaf.DNSNames = []string{leaf.Subject.CommonName}
			}
		}
		return leaf.VerifyHostname(host)
	}
	return cfg
}

func verifyChain(state tls.ConnectionState, roots *x509.CertPool) error {
	if len(state.PeerCertificates) == 0 {
		return errors.New("the server has sent no certificate")
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(certificate)
	}
	_, err := state.PeerCertificates[0].Verify(options)
	return err
}

// Present makes cfg offer the identity that load returns. It loads anew for each handshake, so that a renewed
// certificate needs no restart; while the files are half replaced, the last good one serves.
func Present(cfg *tls.Config, load func() (*tls.Certificate, error)) error {
	first, err := load()
	if err != nil {
		return err
	}
	var last atomic.Pointer[tls.Certificate]
	last.Store(first)
	cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if renewed, err := load(); err == nil {
			last.Store(renewed)
		}
		return last.Load(), nil
	}
	return nil
}

// Properties names the settings that mend a failed handshake.
type Properties struct{ Roots, SkipHostCheck, Identity string }

// Explain returns the cause and the cure of a failure that is due to a certificate, or "" for any other.
func (p Properties) Explain(err error) string {
	if unknown, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Sprintf("its certificate is signed by %q, which is not trusted; set %s to a file with that authority's certificate", unknown.Cert.Issuer, p.Roots)
	}
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		names := append([]string(nil), wrong.Certificate.DNSNames...)
		for _, ip := range wrong.Certificate.IPAddresses {
			names = append(names, ip.String())
		}
		return fmt.Sprintf("its certificate is for %s, not for %s; connect by a name that it has, or set %s", strings.Join(names, ", "), wrong.Host, p.SkipHostCheck)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok {
		return fmt.Sprintf("%v; renew the server's certificate, or check this machine's clock", invalid)
	}
	// crypto/tls gives the alerts of a peer no exported type.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return fmt.Sprintf("it has ended the handshake (%v); if it demands a client certificate, set %s to one that it trusts", alert.Err, p.Identity)
	}
	return ""
}
