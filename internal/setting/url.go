package setting

import (
	"net/netip"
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

// connectionString finds a secret among the pairs that some clients take in
// place of a URL, as in "cache:6380,password=word".
var connectionString = regexp.MustCompile(`(?i)(^|[,;])[\w ]*(password|pwd|secret|token|key)=`)

var validScheme = regexp.MustCompile(`^[A-Za-z][\w+.-]*://$`)

func (u URL) isConnectionString() bool {
	if scheme, authority, _ := splitAuthority(string(u)); validScheme.MatchString(scheme) {
		return !strings.Contains(string(u), "@") && connectionString.MatchString(authority)
	}
	return connectionString.MatchString(string(u))
}

// MapCredentials replaces each secret part, from left to right: the password,
// or the user if that stands alone as a token does, and the value of each query
// parameter that is named like a secret. All other bytes stay as they are.
// A connection string is secret as a whole.
func (u URL) MapCredentials(replace func(credential string) string) string {
	text := string(u)
	if strings.Contains(text, "=") && u.isConnectionString() {
		return replace(text)
	}
	if !strings.ContainsAny(text, "@?") {
		return text
	}
	scheme, userinfo, rest := splitUserinfo(text)
	_, afterQuestionMark, _ := strings.Cut(userinfo, "?")
	switch user, password, _ := strings.Cut(userinfo, ":"); {
	case strings.ContainsAny(user, "/?#"):
		userinfo = replace(userinfo)
	case password != "":
		userinfo = user + ":" + replace(password)
	case user != "":
		userinfo = replace(user) + userinfo[len(user):]
	}
	if strings.Contains(afterQuestionMark, "=") && len(rest) > 1 {
		// The @ may as well stand in the middle of a secret parameter.
		return scheme + userinfo + "@" + replace(rest[1:])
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

// splitUserinfo cuts text in three; rest begins with the @ if there is one. In a
// URL that is invalid or ambiguous, everything up to the last @ may be a password.
func splitUserinfo(text string) (scheme, userinfo, rest string) {
	scheme, authority, tail := splitAuthority(text)
	rest = authority + tail
	if URL(text).Ambiguous() {
		authority = rest
	}
	at := max(strings.LastIndexByte(authority, '@'), 0)
	return scheme, rest[:at], rest[at:]
}

// splitAuthority cuts text as a parser would. scheme includes its ://, and tail
// is the path, the query and the fragment.
func splitAuthority(text string) (scheme, authority, tail string) {
	if i := strings.Index(text, "://"); i >= 0 && !strings.ContainsAny(text[:i], ":@/?") {
		scheme, text = text[:i+3], text[i+3:]
	}
	if end := strings.IndexAny(text, "/?#"); end >= 0 {
		return scheme, text[:end], text[end:]
	}
	return scheme, text, ""
}

// Ambiguous reports whether an @ after the host may really be the end of a
// password with an unescaped /, ? or # in it. A parser takes "app:57/word@host"
// for the host app and the port 57.
func (u URL) Ambiguous() bool {
	_, authority, tail := splitAuthority(string(u))
	at := strings.LastIndexByte(tail, '@')
	if at < 0 {
		return false
	}
	// Only the web has paths and queries in which an @ is usual.
	parsed, err := u.ParseHTTP()
	if err != nil || parsed.User != nil || strings.Contains(tail[:at], "#") {
		return true
	}
	_, notAnAddress := netip.ParseAddr(parsed.Hostname())
	return strings.Contains(authority, ":") && notAnAddress != nil && parsed.Hostname() != "localhost"
}

// SchemeAndHost is the URL for those who may not edit it. A path or a query can
// be a secret, as that of a chat webhook is, and nothing tells which are.
// The SQL function hide_url_details does the same for the reporting views.
func (u URL) SchemeAndHost() string {
	scheme, authority, tail := splitAuthority(string(u))
	if strings.Contains(tail, "@") {
		return scheme + Mask
	}
	if len(tail) > len("/") {
		tail = "/" + Mask
	}
	return scheme + authority[strings.LastIndexByte(authority, '@')+1:] + tail
}
