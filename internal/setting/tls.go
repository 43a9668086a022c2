package setting

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// TLS is how a client verifies its server, and proves itself to it.
type TLS struct {
	CA                 string `json:"ca" file:"true" doc:"PEM certificates to trust in place of the system's."`
	Cert               string `json:"cert" file:"true" doc:"PEM client certificate, for mutual TLS."`
	Key                Secret `json:"key" doc:"PEM private key of the client certificate."`
	ServerName         string `json:"serverName" doc:"Name to expect in the server's certificate, if not the URL's host."`
	InsecureSkipVerify bool   `json:"insecureSkipVerify" address:"true" doc:"Accept any server certificate. For tests only."`
}

// Check implements Checker.
func (t *TLS) Check() (problems Problems) {
	if t.CA != "" && t.CA != Mask && !x509.NewCertPool().AppendCertsFromPEM([]byte(t.CA)) {
		problems.Add("ca", "holds no PEM certificate; give the certificate's text or {secret: NAME}, not its path")
	}
	if (t.Cert == "") != (t.Key == "") {
		problems.Add("cert", "mutual TLS needs both cert and key")
	}
	return problems
}

// Config builds the client configuration. A nil TLS gives the system's trust.
func (t *TLS) Config() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t == nil {
		return config, nil
	}
	config.ServerName = t.ServerName
	config.InsecureSkipVerify = t.InsecureSkipVerify
	if t.CA != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(t.CA)) {
			return nil, errors.New("tls.ca holds no PEM certificate")
		}
	}
	if t.Cert != "" {
		pair, err := tls.X509KeyPair([]byte(t.Cert), []byte(t.Key))
		if err != nil {
			return nil, fmt.Errorf("loading tls.cert and tls.key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
