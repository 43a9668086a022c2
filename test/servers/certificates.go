package servers

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// PEM is a certificate or a key, as text and as a file.
type PEM struct{ Text, File string }

// Certificates are an authority and what it signed: a server certificate for
// localhost and 127.0.0.1, and a client certificate whose common name is Username.
type Certificates struct {
	CA, ServerCert, ServerKey, ClientCert, ClientKey PEM

	roots          *x509.CertPool
	server, client tls.Certificate
}

var sharedCertificates shared[Certificates]

// TLS returns the certificates that every server of this package uses and trusts.
func TLS(t T) *Certificates {
	t.Helper()
	return sharedCertificates.get(t, NewCertificates)
}

// NewCertificates makes another authority, which no server of this package trusts.
func NewCertificates(t T) *Certificates {
	t.Helper()
	dir := Dir(t, "tls")
	encode := func(name, kind string, der []byte) PEM {
		text := string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
		return PEM{Text: text, File: writeFile(t, dir, name+".pem", text)}
	}
	var authority tls.Certificate
	issue := func(name string, template *x509.Certificate) (PEM, PEM, tls.Certificate) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		check(t, err)
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 0, 30)
		template.KeyUsage |= x509.KeyUsageDigitalSignature
		signer := authority
		if template.IsCA {
			signer = tls.Certificate{Leaf: template, PrivateKey: key}
		}
		der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
		check(t, err)
		leaf, err := x509.ParseCertificate(der)
		check(t, err)
		keyDER, err := x509.MarshalPKCS8PrivateKey(key)
		check(t, err)
		return encode(name, "CERTIFICATE", der), encode(name+"-key", "PRIVATE KEY", keyDER),
			tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
	}

	c := &Certificates{roots: x509.NewCertPool()}
	c.CA, _, authority = issue("ca", &x509.Certificate{
		Subject: pkix.Name{CommonName: Name("authority")},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	c.roots.AddCert(authority.Leaf)
	c.ServerCert, c.ServerKey, c.server = issue("server", &x509.Certificate{
		Subject:  pkix.Name{CommonName: "localhost"},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
	c.ClientCert, c.ClientKey, c.client = issue("client", &x509.Certificate{
		Subject:     pkix.Name{CommonName: Username},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	return c
}

// ClientConfig trusts the authority and offers the client certificate.
func (c *Certificates) ClientConfig() *tls.Config {
	return &tls.Config{RootCAs: c.roots, Certificates: []tls.Certificate{c.client}}
}

// ServerConfig demands a client certificate.
func (c *Certificates) ServerConfig() *tls.Config {
	return &tls.Config{ClientCAs: c.roots, ClientAuth: tls.RequireAndVerifyClientCert, Certificates: []tls.Certificate{c.server}}
}

// ClientSettings is a document's tls for a server that asks for a certificate.
func (c *Certificates) ClientSettings() map[string]any {
	return map[string]any{"ca": c.CA.Text, "cert": c.ClientCert.Text, "key": c.ClientKey.Text}
}
