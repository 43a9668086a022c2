package setting

import (
	"net/url"
	"regexp"
	"strings"
)

// URL is an address whose credentials, if it has any, are secret.
// string(url) gives all of it, and printing hides the credentials.
type URL string

func (u URL) String() string { return u.MapCredentials(func(string) string { return Mask }) }

// GoString hides the credentials from %#v.
func (u URL) GoString() string { return u.String() }

// Credentials returns the secret parts of the URL, as they are written.
func (u URL) Credentials() (credentials []string) {
	u.MapCredentials(func(credential string) string {
		credentials = append(credentials, credential)
		return credential
	})
	return credentials
}

var secretParameter = regexp.MustCompile(`(?i)pass|pwd|secret|token|auth|credential|signature|key$|^(sig|code|jwt|sas)$`)

// MapCredentials replaces each secret part, from left to right: the password,
// or the user if that stands alone as a token does, and the value of each query
// parameter that is named like a secret. All other bytes stay as they are.
func (u URL) MapCredentials(replace func(credential string) string) string {
	text := string(u)
	if !strings.ContainsAny(text, "@?") {
		return text
	}
	scheme, userinfo, rest := splitUserinfo(text)
	if user, password, _ := strings.Cut(userinfo, ":"); password != "" {
		userinfo = user + ":" + replace(password)
	} else if user != "" {
		userinfo = replace(user) + userinfo[len(user):]
	}
	address, query, hasQuery := strings.Cut(rest, "?")
	if !hasQuery {
		return scheme + userinfo + rest
	}
	parameters := strings.Split(query, "&")
	for i, parameter := range parameters {
		if name, value, _ := strings.Cut(parameter, "="); value != "" && secretParameter.MatchString(name) {
			parameters[i] = name + "=" + replace(value)
		}
	}
	return scheme + userinfo + address + "?" + strings.Join(parameters, "&")
}

// splitUserinfo cuts text in three; rest begins with the @ if there is one. A
// password with an unescaped slash makes a URL invalid, and must be hidden all
// the same, so in an invalid URL everything up to the last @ counts.
func splitUserinfo(text string) (scheme, userinfo, rest string) {
	rest = text
	if i := strings.Index(text, "://"); i >= 0 && !strings.ContainsAny(text[:i], ":@/?") {
		scheme, rest = text[:i+3], text[i+3:]
	}
	authority := rest
	if parsed, err := url.Parse(text); err == nil && parsed.Host != "" {
		if end := strings.IndexAny(rest, "/?#"); end >= 0 {
			authority = rest[:end]
		}
	}
	at := max(strings.LastIndexByte(authority, '@'), 0)
	return scheme, rest[:at], rest[at:]
}
