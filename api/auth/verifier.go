package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/coreos/go-oidc/v3/oidc"
)

// Defaults of Settings, which the tokens that Sign makes also follow.
const (
	DefaultAudience   = "subfleet"
	DefaultRolesClaim = "roles"
)

// algorithms leaves out "none" and the HMAC family, with which anyone who has
// the public key could sign.
var algorithms = []string{
	oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512,
	oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA,
}

// Settings say whom to trust. Exactly one of Issuer, PublicKeys and Disabled is set.
type Settings struct {
	// Issuer is the URL of an OIDC provider.
	Issuer string
	// PublicKeys is PEM text with one or more keys or certificates.
	PublicKeys []byte
	Disabled   bool
	// Audience must be in a token's aud. An Issuer needs it. Without it,
	// PublicKeys accept a token that has no aud, or DefaultAudience.
	Audience string
	// RolesClaim and NameClaim are paths such as realm_access.roles.
	RolesClaim, NameClaim string
	// These are the token's names for the roles in the whole fleet.
	AdminRole, UserRole, ViewerRole string
}

// Verifier checks tokens. Any goroutine may use it.
type Verifier struct {
	settings Settings
	tokens   *oidc.IDTokenVerifier
	issuer   *issuerKeys
}

// NewVerifier checks the settings. It does not reach the issuer; Run does.
func NewVerifier(settings Settings) (*Verifier, error) {
	settings.RolesClaim = cmp.Or(settings.RolesClaim, DefaultRolesClaim)
	settings.NameClaim = cmp.Or(settings.NameClaim, "sub")
	settings.AdminRole = cmp.Or(settings.AdminRole, string(Admin))
	settings.UserRole = cmp.Or(settings.UserRole, string(User))
	settings.ViewerRole = cmp.Or(settings.ViewerRole, string(Viewer))
	v := &Verifier{settings: settings}
	config := &oidc.Config{SupportedSigningAlgs: algorithms, ClientID: settings.Audience}

	switch hasIssuer, hasKeys := settings.Issuer != "", settings.PublicKeys != nil; {
	case hasIssuer && !hasKeys && !settings.Disabled:
		if address, err := url.Parse(settings.Issuer); err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" {
			return nil, errors.New("--oidc-issuer is not a URL such as https://login.example.com/realms/main")
		}
		if settings.Audience == "" {
			return nil, errors.New("--oidc-issuer needs --oidc-audience, or the issuer's tokens for any other service would be accepted")
		}
		v.issuer = newIssuerKeys(settings.Issuer)
		v.tokens = oidc.NewVerifier(settings.Issuer, v.issuer, config)
	case hasKeys && !hasIssuer && !settings.Disabled:
		keys, err := parsePublicKeys(settings.PublicKeys)
		if err != nil {
			return nil, fmt.Errorf("reading --jwt-public-key: %w", err)
		}
		config.SkipIssuerCheck, config.SkipClientIDCheck = true, settings.Audience == ""
		v.tokens = oidc.NewVerifier("", &oidc.StaticKeySet{PublicKeys: keys}, config)
	case hasIssuer || hasKeys || !settings.Disabled:
		return nil, errors.New("give exactly one of --oidc-issuer URL, --jwt-public-key FILE (see `subfleet keygen jwt`) and --no-auth")
	}
	return v, nil
}

// Disabled reports whether every caller is Anonymous.
func (v *Verifier) Disabled() bool { return v.settings.Disabled }

// Run keeps the issuer's keys fresh until ctx ends. It outlasts any outage.
func (v *Verifier) Run(ctx context.Context, log *slog.Logger) {
	if v.issuer != nil {
		v.issuer.follow(ctx, log)
	}
}

// Ready reports whether the keys that tokens are checked against are known.
func (v *Verifier) Ready() bool {
	return v.issuer == nil || v.issuer.keys.Load() != nil
}

// Authenticate returns the caller that an Authorization header stands for.
// Its errors are fit to show to that caller.
func (v *Verifier) Authenticate(ctx context.Context, header string) (Caller, error) {
	if v.settings.Disabled {
		return Anonymous, nil
	}
	words := strings.Fields(header)
	if len(words) != 2 || !strings.EqualFold(words[0], "Bearer") && !strings.EqualFold(words[0], "JWT") {
		return Caller{}, errors.New("a token is required, in the header `Authorization: Bearer TOKEN`")
	}
	token, err := v.verify(ctx, words[1])
	if err != nil {
		return Caller{}, err
	}
	var claims map[string]any
	if err := token.Claims(&claims); err != nil {
		return Caller{}, fmt.Errorf("the token's claims cannot be read: %w", err)
	}
	name, _ := lookUp(claims, v.settings.NameClaim).(string)
	caller := Caller{Name: cmp.Or(name, token.Subject)}
	if caller.Name == "" || strings.ContainsFunc(caller.Name, unicode.IsControl) {
		return Caller{}, errors.New("the token has no usable sub claim, which the audit log needs")
	}
	caller.Groups = roleNames(lookUp(claims, v.settings.RolesClaim))
	for i, name := range v.fleetRoles() {
		if slices.Contains(caller.Groups, name) {
			caller.Role = Roles[i]
		}
	}
	return caller, nil
}

// fleetRoles are the token's names for Roles.
func (v *Verifier) fleetRoles() []string {
	return []string{v.settings.ViewerRole, v.settings.UserRole, v.settings.AdminRole}
}

// Requirement says what a token needs in order to have a role in the whole fleet.
func (v *Verifier) Requirement(role Role) string {
	return fmt.Sprintf("the role %s in the token's claim %s", strings.Join(v.fleetRoles()[slices.Index(Roles, role):], " or "), v.settings.RolesClaim)
}

// RequirementIn does the same for one namespace.
func (v *Verifier) RequirementIn(namespace string, role Role) string {
	return fmt.Sprintf("%s:%s in the token's claim %s, or a group that has the role %[2]s in that namespace", namespace, role, v.settings.RolesClaim)
}

func (v *Verifier) verify(ctx context.Context, raw string) (*oidc.IDToken, error) {
	ctx, outage := watchForOutage(ctx)
	token, err := v.tokens.Verify(ctx, raw)
	expired, isExpired := errors.AsType[*oidc.TokenExpiredError](err)
	switch {
	case *outage:
		return nil, ErrIssuerUnavailable
	case isExpired && expired.Expiry.IsZero():
		return nil, errors.New("the token has no exp claim")
	case isExpired:
		return nil, fmt.Errorf("the token expired at %s", expired.Expiry.UTC().Format(time.RFC3339))
	case err != nil:
		return nil, fmt.Errorf("the token is not valid: %s", v.faultOf(raw))
	case v.settings.Audience == "" && len(token.Audience) > 0 && !slices.Contains(token.Audience, DefaultAudience):
		return nil, fmt.Errorf("the token is meant for %q, not for %q; --jwt-audience sets another", token.Audience, DefaultAudience)
	}
	return token, nil
}

// lookUp follows a dotted path. A claim's own name may hold dots, as Auth0's
// https://example.com/roles does.
func lookUp(claims map[string]any, path string) any {
	if value, found := claims[path]; found {
		return value
	}
	for name, value := range claims {
		inner, isObject := value.(map[string]any)
		if rest, leads := strings.CutPrefix(path, name+"."); leads && isObject {
			if found := lookUp(inner, rest); found != nil {
				return found
			}
		}
	}
	return nil
}

// roleNames reads a list of names, or one text with spaces or commas between them.
func roleNames(claim any) (names []string) {
	switch claim := claim.(type) {
	case string:
		return strings.FieldsFunc(claim, func(r rune) bool { return r == ' ' || r == ',' })
	case []any:
		for _, element := range claim {
			if name, isText := element.(string); isText {
				names = append(names, name)
			}
		}
	}
	return names
}
