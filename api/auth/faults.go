package auth

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"subfleet/internal/setting"
)

// clockLeeway is how far ahead the verifying library lets a token's nbf be.
const clockLeeway = 5 * time.Minute

// faultOf says why a token was refused, in words for the person who holds it. The
// library tells that only in its own words, so this looks at the token again. It
// trusts nothing of what it reads.
func (v *Verifier) faultOf(raw string) string {
	accepted := make([]jose.SignatureAlgorithm, len(algorithms))
	for i, name := range algorithms {
		accepted[i] = jose.SignatureAlgorithm(name)
	}
	token, err := jwt.ParseSigned(raw, accepted)
	if unexpected, isUnexpected := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); isUnexpected {
		return fmt.Sprintf("its algorithm is %q, and it must be signed with an RSA, ECDSA or Ed25519 key", setting.Shorten(string(unexpected.Got)))
	}
	var claims jwt.Claims
	switch {
	case err != nil || token.UnsafeClaimsWithoutVerification(&claims) != nil:
		return "it cannot be read as a JWT; copy all of it, which is three parts with dots between them"
	case v.issuer != nil && claims.Issuer != v.settings.Issuer:
		return fmt.Sprintf("its issuer is %q, and this node trusts %q", setting.Shorten(claims.Issuer), v.settings.Issuer)
	case v.settings.Audience != "" && !claims.Audience.Contains(v.settings.Audience):
		return fmt.Sprintf("its audience is %s, and must include %q", setting.Shorten(fmt.Sprintf("%q", claims.Audience)), v.settings.Audience)
	case time.Until(claims.NotBefore.Time()) > clockLeeway:
		return "its nbf claim says that it counts only from " + claims.NotBefore.Time().UTC().Format(time.RFC3339)
	}
	return "its signature is not from a key that this node trusts"
}
