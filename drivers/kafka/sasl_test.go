package kafka

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func unsignedToken(expires time.Time) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":"app","exp":%d}`, expires.Unix())) + "."
}

func TestSASL(t *testing.T) {
	s := newScene(t, 1)
	const wrong = "wr0ngSecret"
	token, expired := unsignedToken(time.Now().Add(time.Hour)), unsignedToken(time.Now().Add(-time.Hour))
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, secret, _ := r.BasicAuth(); secret != "right" || r.FormValue("scope") != "kafka" || r.FormValue("audience") != "cluster" {
			http.Error(w, "refused "+secret+r.FormValue("client_secret"), http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, token)
	}))
	defer issuer.Close()

	type login struct {
		name, right, wrong string
		settings           func(secret string) object
	}
	logins := []login{
		{"token", token, expired, func(secret string) object { return object{"oauth": object{"token": secret}} }},
		{"client credentials", "right", wrong, func(secret string) object {
			return object{"oauth": object{
				"tokenUrl": issuer.URL, "clientId": "app", "clientSecret": secret, "scopes": []string{"kafka"}, "params": object{"audience": "cluster"},
			}}
		}},
	}
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		logins = append(logins, login{mechanism, s.server.Password, wrong, func(secret string) object {
			return object{"saslMechanism": mechanism, "username": s.server.Username, "password": secret}
		}})
	}
	s.sendTo(0, 0, 1)
	for _, login := range logins {
		w := s.Worker()
		use := func(secret string) {
			w.Connection = login.settings(secret)
			w.Connection["urls"] = []string{"kafkas://" + s.server.TLSAddr}
			w.Connection["tls"] = s.server.TLS.ClientSettings()
		}
		use(login.wrong)
		_, err := w.TrySubscribe()
		requireCode(t, codeConnection, err)
		assert.NotContains(t, err.Error(), login.wrong, login.name)

		use(login.right)
		r, err := w.TrySubscribe()
		require.NoError(t, err, login.name)
		r.Expect(0, 1)
		r.Abandon()
	}
}
