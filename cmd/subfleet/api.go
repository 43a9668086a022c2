package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"subfleet/api"
	"subfleet/api/auth"
	"subfleet/api/console"
	"subfleet/spec"
)

const apiConnections = 16

type apiCommand struct {
	nodeFlags
	Listen         string        `default:"127.0.0.1:8080" placeholder:"ADDRESS" help:"Where to serve (${default})."`
	PublicURL      string        `placeholder:"URL" help:"Where clients reach the API, if the load balancer does not pass that on."`
	Import         string        `placeholder:"FILE" help:"Import this YAML file at start, restarting the subscribers that it changes."`
	TLSCert        string        `and:"tls" placeholder:"FILE" help:"PEM certificate chain, to serve HTTPS."`
	TLSKey         string        `and:"tls" placeholder:"FILE" help:"Its PEM private key."`
	RequestTimeout time.Duration `default:"15s" help:"How long an ordinary request may wait for PostgreSQL."`
	ShutdownDelay  time.Duration `default:"2s" help:"How long to go on serving after SIGTERM, with /readyz failing."`

	Auth authFlags `embed:"" group:"Authentication"`
	Bus  busFlags  `embed:"" group:"Bus"`

	// metrics is set by dev, which serves its worker's as well.
	metrics *prometheus.Registry
}

type authFlags struct {
	OIDCIssuer   string `name:"oidc-issuer" placeholder:"URL" help:"Accept this OIDC issuer's tokens."`
	OIDCAudience string `name:"oidc-audience" aliases:"jwt-audience" env:"SUBFLEET_OIDC_AUDIENCE,SUBFLEET_JWT_AUDIENCE" placeholder:"NAME" help:"What a token's aud must hold. Required with an issuer. Also --jwt-audience."`
	JWTPublicKey string `placeholder:"FILE" help:"Accept tokens signed by a key in this PEM file."`
	NoAuth       bool   `help:"Ask for no token, and make every caller an administrator."`
	RolesClaim   string `default:"roles" help:"Path of the claim that lists roles, such as realm_access.roles."`
	NameClaim    string `default:"sub" help:"Path of the claim that names the caller in the audit log."`
	AdminRole    string `default:"ADMIN" help:"The token's name for the role that may do everything."`
	ViewerRole   string `default:"VIEWER" help:"The token's name for the role that may read state, diff and validate."`
	UserRole     string `default:"USER" help:"The token's name for the role that may read state, start and stop."`

	OIDCClientID     string   `name:"oidc-client-id" placeholder:"ID" help:"Let the console sign people in at the issuer, as this client."`
	OIDCClientSecret string   `name:"oidc-client-secret" placeholder:"SECRET" help:"That client's secret, unless it is a public one."`
	OIDCScopes       []string `name:"oidc-scopes" default:"profile" placeholder:"SCOPE" help:"What the console asks for besides openid (${default})."`
}

func (f authFlags) signIn() console.Client {
	return console.Client{ID: f.OIDCClientID, Secret: f.OIDCClientSecret, Scopes: f.OIDCScopes}
}

func (f authFlags) settings() (settings auth.Settings, err error) {
	settings = auth.Settings{
		Issuer: f.OIDCIssuer, Audience: f.OIDCAudience, Disabled: f.NoAuth,
		RolesClaim: f.RolesClaim, NameClaim: f.NameClaim, AdminRole: f.AdminRole, UserRole: f.UserRole, ViewerRole: f.ViewerRole,
	}
	if f.JWTPublicKey != "" {
		if settings.PublicKeys, err = os.ReadFile(f.JWTPublicKey); err != nil {
			return settings, fmt.Errorf("reading --jwt-public-key: %w", err)
		}
	}
	// Checked here as well, so that a mistake shows before the database is migrated.
	_, err = auth.NewVerifier(settings)
	return settings, cmp.Or(err, f.signIn().Check(f.OIDCIssuer))
}

func (c *apiCommand) Run(ctx context.Context, log *slog.Logger) (err error) {
	options := api.Options{
		Log: log, Version: version, PublicURL: c.PublicURL, RequestTimeout: c.RequestTimeout, ShutdownDelay: c.ShutdownDelay,
		Metrics: c.metrics, SignIn: c.Auth.signIn(),
	}
	if options.Auth, err = c.Auth.settings(); err != nil {
		return err
	}
	if options.Keys, err = spec.NewKeyring(c.EncryptionKey); err != nil {
		return fmt.Errorf("reading --encryption-key: %w", err)
	}
	if c.TLSCert != "" {
		certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return fmt.Errorf("reading --tls-cert and --tls-key: %w", err)
		}
		options.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	if options.Pool, err = c.connect(ctx, apiConnections); err != nil {
		return err
	}
	defer options.Pool.Close()
	if options.Listener, err = new(net.ListenConfig).Listen(ctx, "tcp", c.Listen); err != nil {
		return fmt.Errorf("opening --listen: %w", err)
	}
	if options.Bus, err = c.Bus.options(ctx); err != nil {
		return err
	}
	node, err := api.New(options)
	if err != nil {
		return err
	}
	if c.Import != "" {
		if err := node.ImportFile(ctx, c.Import); err != nil {
			return err
		}
	}
	return node.Run(ctx)
}
