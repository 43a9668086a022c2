package natsconn_test

import (
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/drivers/natsconn"
	"subfleet/test/servers"
)

type object = drivertest.Object

func TestMain(m *testing.M) { servers.Main(m) }

func dial(t *testing.T, url string, fields object) (*natsconn.Conn, error) {
	fields["urls"] = []string{url}
	var settings natsconn.Settings
	require.NoError(t, drivertest.Decode(fields, &settings))
	conn, err := settings.Dial(t.Context(), drivers.Env{Dial: new(net.Dialer).DialContext, Log: slog.New(slog.DiscardHandler)})
	if err == nil {
		t.Cleanup(conn.Close)
	}
	return conn, err
}

func connects(t *testing.T, url string, fields object) *natsconn.Conn {
	t.Helper()
	conn, err := dial(t, url, fields)
	require.NoError(t, err)
	return conn
}

func keys(t *testing.T, create func() (nkeys.KeyPair, error)) (pair nkeys.KeyPair, public, seed string) {
	pair, err := create()
	require.NoError(t, err)
	public, err = pair.PublicKey()
	require.NoError(t, err)
	raw, err := pair.Seed()
	require.NoError(t, err)
	return pair, public, string(raw)
}

func TestToken(t *testing.T) {
	t.Parallel()
	server := servers.NewNATS(t, `authorization { token: "sesame" }`)
	connects(t, server.URL, object{"token": "sesame"})
	connects(t, "nats://sesame@"+server.Addr, object{})
	_, err := dial(t, server.URL, object{"token": "wrong"})
	drivertest.RequireRetried(t, err, -402, "Authorization")
}

func TestNKey(t *testing.T) {
	t.Parallel()
	_, public, seed := keys(t, nkeys.CreateUser)
	server := servers.NewNATS(t, fmt.Sprintf(`authorization { users [{nkey: %s}] }`, public))
	connects(t, server.URL, object{"nkeySeed": seed + "\n"})
	_, err := dial(t, server.URL, object{"nkeySeed": seed[:40]})
	drivertest.RequireRetried(t, err, -401, "nkeySeed")
	assert.NotContains(t, err.Error(), seed[:40])
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	operator, operatorKey, _ := keys(t, nkeys.CreateOperator)
	account, accountKey, _ := keys(t, nkeys.CreateAccount)
	_, userKey, seed := keys(t, nkeys.CreateUser)
	sign := func(claims jwt.Claims, signer nkeys.KeyPair) string {
		token, err := claims.Encode(signer)
		require.NoError(t, err)
		return token
	}
	server := servers.NewNATS(t, "jetstream: disabled", "resolver: MEMORY",
		"operator: "+sign(jwt.NewOperatorClaims(operatorKey), operator),
		fmt.Sprintf("resolver_preload { %s: %q }", accountKey, sign(jwt.NewAccountClaims(accountKey), operator)))
	file, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userKey), account), []byte(seed))
	require.NoError(t, err)

	connects(t, server.URL, object{"credentials": string(file)})
	connects(t, server.URL, object{"credentials": "\ufeff" + strings.ReplaceAll(string(file), "\n", "\r\n")})
	_, err = dial(t, server.URL, object{"credentials": "/etc/user.creds"})
	drivertest.RequireRetried(t, err, -401, "not its path")
}

func TestTLSFirstAndWebSocket(t *testing.T) {
	t.Parallel()
	certificates := servers.TLS(t)
	files := fmt.Sprintf("cert_file: %q, key_file: %q", certificates.ServerCert.File, certificates.ServerKey.File)
	address := fmt.Sprintf("127.0.0.1:%d", servers.FreePort(t))
	server := servers.NewNATS(t, "allow_non_tls: false", "tls { handshake_first: true, timeout: 30, "+files+" }",
		fmt.Sprintf("websocket { listen: %q, tls { %s } }", address, files))
	settings := object{"username": server.Username, "password": server.Password, "tls": object{"ca": certificates.CA.Text}}
	connects(t, "wss://"+address+"/path", settings)
	settings["tlsFirst"], settings["inboxPrefix"] = true, "mine"
	assert.Regexp(t, `^mine\.`, connects(t, server.URL, settings).NewInbox())
}

func TestCheckFilters(t *testing.T) {
	assert.Empty(t, natsconn.CheckFilters([]string{"a", "a.b", "a.c.>", "a.c", "*.d", "é*.x"}))
	for _, subjects := range [][]string{
		{""}, {"a..b"}, {"a b"}, {"a\r\nb"}, {"a.>.b"}, {strings.Repeat("a", 5000)},
		{"a", "a"}, {"a.*", "*.b"}, {"a.b.c", "a.>"},
	} {
		assert.Len(t, natsconn.CheckFilters(subjects), 1, "%q", subjects)
	}
}
