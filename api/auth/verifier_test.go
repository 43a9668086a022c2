package auth_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/auth"
)

// must is for set-up that fails only if the test itself is wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// claims are those of a valid token, with changes; a nil value removes a claim.
func claims(changes jwt.MapClaims) jwt.MapClaims {
	all := jwt.MapClaims{"sub": "admin-1", "exp": time.Now().Add(time.Hour).Unix(), "roles": []string{"ADMIN"}}
	maps.Copy(all, changes)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	return all
}

func TestTokensOfAPublicKey(t *testing.T) {
	t.Parallel()
	key, stranger := must(rsa.GenerateKey(rand.Reader, 2048)), must(rsa.GenerateKey(rand.Reader, 2048))
	public := encodePEM("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(key.Public())))
	sign := func(method jwt.SigningMethod, key any, changes jwt.MapClaims) string {
		return must(jwt.NewWithClaims(method, claims(changes)).SignedString(key))
	}
	bearer := func(changes jwt.MapClaims) string { return "Bearer " + sign(jwt.SigningMethodRS256, key, changes) }
	holding := func(role auth.Role) auth.Caller { return auth.Caller{Name: "admin-1", Role: role} }

	for name, test := range map[string]struct {
		settings auth.Settings
		header   string
		want     auth.Caller
		refusal  string
	}{
		"admin":            {header: bearer(nil), want: holding(auth.Admin)},
		"JWT scheme":       {header: "jwt " + sign(jwt.SigningMethodPS384, key, nil), want: holding(auth.Admin)},
		"user":             {header: bearer(jwt.MapClaims{"roles": []any{1, "USER"}}), want: holding(auth.User)},
		"roles as text":    {header: bearer(jwt.MapClaims{"roles": "USER, ADMIN"}), want: holding(auth.Admin)},
		"other roles":      {header: bearer(jwt.MapClaims{"roles": []string{"admin", "ADMINS"}}), want: holding("")},
		"default audience": {header: bearer(jwt.MapClaims{"aud": "subfleet"}), want: holding(auth.Admin)},
		"Keycloak": {
			settings: auth.Settings{RolesClaim: "realm_access.roles", NameClaim: "email", UserRole: "ops"},
			header:   bearer(jwt.MapClaims{"realm_access": map[string]any{"roles": []string{"ops"}}, "email": "a@example.com"}),
			want:     auth.Caller{Name: "a@example.com", Role: auth.User},
		},
		"claim with dots": {
			settings: auth.Settings{RolesClaim: "https://example.com/roles", AdminRole: "root"},
			header:   bearer(jwt.MapClaims{"https://example.com/roles": []string{"root"}}), want: holding(auth.Admin),
		},
		"renamed role":     {settings: auth.Settings{AdminRole: "root"}, header: bearer(nil), want: holding("")},
		"no header":        {refusal: "a token is required"},
		"other scheme":     {header: "Basic YTpi", refusal: "a token is required"},
		"not a token":      {header: "Bearer abc", refusal: "not valid: it cannot be read as a JWT"},
		"expired":          {header: bearer(jwt.MapClaims{"exp": time.Now().Add(-time.Minute).Unix()}), refusal: "expired"},
		"never expires":    {header: bearer(jwt.MapClaims{"exp": nil}), refusal: "no exp"},
		"not yet valid":    {header: bearer(jwt.MapClaims{"nbf": time.Now().Add(time.Hour).Unix()}), refusal: "nbf"},
		"no subject":       {header: bearer(jwt.MapClaims{"sub": nil}), refusal: "sub"},
		"unsigned":         {header: "Bearer " + sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, nil), refusal: "algorithm"},
		"wrong algorithm":  {header: "Bearer " + sign(jwt.SigningMethodHS256, public, nil), refusal: `its algorithm is "HS256"`},
		"wrong key":        {header: "Bearer " + sign(jwt.SigningMethodRS256, stranger, nil), refusal: "its signature is not from a key"},
		"wrong audience":   {header: bearer(jwt.MapClaims{"aud": "billing"}), refusal: "billing"},
		"missing audience": {settings: auth.Settings{Audience: "fleet"}, header: bearer(nil), refusal: `its audience is [], and must include "fleet"`},
	} {
		test.settings.PublicKeys = public
		caller, err := must(auth.NewVerifier(test.settings)).Authenticate(t.Context(), test.header)
		assert.Equal(t, test.want, auth.Caller{Name: caller.Name, Role: caller.Role}, name)
		if test.refusal == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, test.refusal, name)
		}
	}
}

func TestKeyFileWithSeveralKeysAsAnEditorSavesIt(t *testing.T) {
	t.Parallel()
	private, public, err := auth.GenerateKeyPair()
	require.NoError(t, err)
	edPublic, edPrivate, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	file := bytes.Join([][]byte{[]byte("\uFEFF"), public, []byte("# the next key\n"), encodePEM("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(edPublic)))}, nil)
	verifier := must(auth.NewVerifier(auth.Settings{PublicKeys: bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n"))}))

	want := auth.Caller{Name: "user-1", Role: auth.User, Groups: []string{"support", "USER"}}
	for _, key := range [][]byte{private, encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(edPrivate)))} {
		token := must(auth.Sign(key, auth.Grant{Caller: auth.Caller{Name: want.Name, Groups: want.Groups}, Audience: auth.DefaultAudience, Lifetime: time.Hour}))
		assert.Equal(t, want, must(verifier.Authenticate(t.Context(), "Bearer "+token)))
	}
	_, err = auth.Sign(public, auth.Grant{})
	assert.ErrorContains(t, err, "PRIVATE KEY")
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	t.Parallel()
	private, public, err := auth.GenerateKeyPair()
	require.NoError(t, err)
	weak := encodePEM("RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(&must(rsa.GenerateKey(rand.Reader, 1024)).PublicKey))
	for _, test := range []struct {
		settings auth.Settings
		refusal  string
	}{
		{auth.Settings{}, "exactly one"},
		{auth.Settings{Disabled: true, PublicKeys: public}, "exactly one"},
		{auth.Settings{Issuer: "http://127.0.0.1"}, "--oidc-audience"},
		{auth.Settings{Issuer: "localhost", Audience: "a"}, "not a URL"},
		{auth.Settings{PublicKeys: []byte{}}, "no PEM block"},
		{auth.Settings{PublicKeys: private}, "PRIVATE KEY"},
		{auth.Settings{PublicKeys: weak}, "1024 bits"},
	} {
		_, err := auth.NewVerifier(test.settings)
		assert.ErrorContains(t, err, test.refusal)
	}
}
