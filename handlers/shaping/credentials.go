package shaping

import (
	"regexp"
	"slices"
	"strings"
)

// Roles below ADMIN never see a header's expression. But it is not sealed as a secret
// is, so one that plainly holds a credential is refused.

var (
	credentialHeader = regexp.MustCompile(`(?i)authoriz|authentic|auth\b|cookie|passw|pwd|secret|token|credential|signature|jwt|` +
		`(api|app|access|admin|client|functions|license|master|private|service|subscription)[-_]?key`)
	// framing is what stands around a credential: a scheme, a cookie's name, or a place in a format.
	framing = regexp.MustCompile(`(?i)^(bearer|basic|token|apikey|bot)\s+|(^|;\s*)[\w-]{1,20}=($|%s)|%s`)
	word    = regexp.MustCompile(`[\pL\d]`)
	login   = regexp.MustCompile(`^(Bearer|Basic) [\w.~+/=-]+$`)
	longRun = regexp.MustCompile(`[A-Za-z\d]{20,}`)
)

// holdsCredential takes any typed word for one in a header whose name says so, and
// in other headers only what has the look of a token.
func (h Header) holdsCredential() bool {
	return h.Expression != nil && slices.ContainsFunc(h.Texts(), func(text string) bool {
		if credentialHeader.MatchString(h.Name) && word.MatchString(framing.ReplaceAllString(text, "")) {
			return true
		}
		return login.MatchString(text) || strings.ContainsAny(longRun.FindString(text), "0123456789")
	})
}
