package setting

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	// shortestSecret spares header values such as "1". Masking each occurrence
	// of one would garble every message, and so give it away.
	shortestSecret = 4
	// shortestPart does the same for a piece of a secret, which is more often a word.
	shortestPart = 8
	// longestWord is the length above which a path's element counts as a token
	// even if it has only small letters.
	longestWord = 20
)

// Scrubber takes secrets out of text that a library, a broker or a handler wrote.
// It holds their clear text, in each form in which it might be quoted, with the
// longest first so that none is left half replaced. The zero value holds none.
type Scrubber []string

// Add takes texts to hide exactly as they are, such as those of another Scrubber.
func (s *Scrubber) Add(texts ...string) {
	all := slices.DeleteFunc(slices.Concat(*s, texts), func(text string) bool { return len(text) < shortestSecret })
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), strings.Compare(a, b)) })
	*s = slices.Compact(all)
}

// AddSecret takes a password, token or header value.
func (s *Scrubber) AddSecret(secret Secret) {
	texts := quotedForms(string(secret))
	if _, token, hasScheme := strings.Cut(string(secret), " "); hasScheme && len(token) >= shortestPart {
		texts = append(texts, quotedForms(token)...)
	}
	s.Add(texts...)
}

// AddURL takes a URL's credentials, and also its path and query, which only
// those who may edit it are shown.
func (s *Scrubber) AddURL(address URL) {
	var texts []string
	for _, credential := range address.Credentials() {
		texts = append(texts, quotedForms(credential)...)
		texts = append(texts, quotedForms(unescaped(credential))...)
	}
	_, authority, tail := splitAuthority(string(address))
	if address.Ambiguous() {
		// What a parser takes for the host may be the start of a password.
		texts = append(texts, authority)
	}
	path, query, _ := strings.Cut(tail, "?")
	parts := []string{tail, path, query}
	for part := range strings.FieldsFuncSeq(tail, func(r rune) bool { return strings.ContainsRune("/?&=#@", r) }) {
		if isWord := len(part) <= longestWord && strings.Trim(part, "abcdefghijklmnopqrstuvwxyz-_") == ""; !isWord && len(part) >= shortestPart {
			parts = append(parts, part)
		}
	}
	for _, part := range parts {
		texts = append(texts, part, unescaped(part), (&url.URL{Path: unescaped(part)}).EscapedPath())
	}
	s.Add(texts...)
}

// Scrub puts a mask in the place of each secret.
func (s Scrubber) Scrub(text string) string {
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, Mask)
	}
	return text
}

func quotedForms(secret string) []string {
	if len(secret) < shortestSecret {
		return nil
	}
	quoted := strconv.Quote(secret)
	asJSON, _ := json.Marshal(secret) // Text always marshals.
	return []string{
		secret, quoted[1 : len(quoted)-1], string(asJSON[1 : len(asJSON)-1]),
		url.QueryEscape(secret), url.PathEscape(secret), url.User(secret).String(), base64.StdEncoding.EncodeToString([]byte(secret)),
	}
}

// unescaped returns text as it is if its percent-encoding is not valid.
func unescaped(text string) string {
	if decoded, err := url.PathUnescape(text); err == nil {
		return decoded
	}
	return text
}
